package workflows

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// longestName bounds, in bytes, the name of whoever gives an order.
const longestName = 200

func (o *orchestrator) obey(ctx workflow.Context, control queue.Control) {
	control.Action = queue.Action(strings.ToLower(strings.TrimSpace(string(control.Action))))
	control.By = text.Trim(strings.TrimSpace(control.By), longestName)
	switch control.Action {
	case queue.ActionWake:
	case queue.ActionStart:
		o.Stopping = o.cancelled
		o.addOrder(control, queue.ActionStart)
	case queue.ActionJoin:
		o.Stopping = o.cancelled
		o.fetchAgain(ctx)
	case queue.ActionStop:
		o.Stopping = true
	case queue.ActionPause, queue.ActionResume:
		o.addOrder(control, queue.ActionPause, queue.ActionResume)
	case queue.ActionOverride:
		o.dropOrders(queue.ActionPause, queue.ActionResume)
	case queue.ActionAck:
		if open := o.Record.Open(); open != nil && cmp.Or(control.Incident, open.Key) == open.Key {
			open.Acknowledge(cmp.Or(control.By, "someone, by signal"), workflow.Now(ctx))
		}
	case queue.ActionAccept:
		o.acceptMove()
	case queue.ActionRollOver:
		o.rollOver = true
	default:
		workflow.GetLogger(ctx).Warn("ignored a control signal: its action is not one of pause, resume, wake, ack, accept and stop")
		return
	}
	o.checkNow = true
}

// addOrder puts an order in the place of those that it overrides.
func (o *orchestrator) addOrder(control queue.Control, overrides ...queue.Action) {
	o.dropOrders(overrides...)
	o.Orders = append(o.Orders, activities.Order{Control: control})
}

func (o *orchestrator) dropOrders(actions ...queue.Action) {
	o.Orders = slices.DeleteFunc(o.Orders, func(order activities.Order) bool { return slices.Contains(actions, order.Action) })
}

func (o *orchestrator) isPending(action queue.Action) bool {
	return slices.ContainsFunc(o.Orders, func(order activities.Order) bool { return order.Action == action })
}

// stopsNow puts a stop off until PostgreSQL has any pause, which must outlive the run and holds the jobs meanwhile.
func (o *orchestrator) stopsNow() bool {
	return o.cancelled || o.Stopping && !o.isPending(queue.ActionPause)
}

// acceptMove remembers the table that a worker has found in place of the old one.
func (o *orchestrator) acceptMove() {
	if i := slices.IndexFunc(o.Troubled, queue.Verdict.Moved); i >= 0 {
		o.Identity = o.Troubled[i].Identity
	}
}

// recordOrders writes the pending orders to PostgreSQL. One that the database does not take stays pending.
func (o *orchestrator) recordOrders(ctx workflow.Context) {
	for _, order := range slices.Clone(o.Orders) {
		if o.recordOrder(ctx, order) {
			o.Orders = slices.DeleteFunc(o.Orders, func(pending activities.Order) bool { return pending == order })
		}
	}
}

// recordOrder tries again at once, because a worker on another database refuses an
// order, and the next attempt may reach one that takes it.
func (o *orchestrator) recordOrder(ctx workflow.Context, order activities.Order) bool {
	options := once(string(order.Action), workerSilence)
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: 10 * time.Millisecond, BackoffCoefficient: 1, MaximumAttempts: 10}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), steps.RecordOrder, order).Get(ctx, nil) == nil
}

// stop ends the claims. If PostgreSQL does not take the order now, the workers
// record it when they find the workflow ended.
func (o *orchestrator) stop(ctx workflow.Context) {
	o.dropOrders(queue.ActionStart)
	o.recordOrders(ctx)
	order := activities.Order{Control: queue.Control{Action: queue.ActionStop}, Cause: queue.StopAsked}
	if o.cancelled { // Nobody asked for that stop, so an open incident keeps escalating.
		order.Cause = queue.Terminated
	}
	o.recordOrder(ctx, order)
	if !o.cancelled {
		o.Record.Stop(workflow.Now(ctx))
	}
	o.followIncidents(ctx)
}
