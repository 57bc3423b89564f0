package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// workerPatience is how long a delivery waits for a particular worker, before any may take it.
const workerPatience = 2 * time.Second

// A delivery is one firing message on its way to one channel.
type delivery struct {
	to     *alert.Recipient
	worker string // Empty if any may take it.
	why    alert.Reason
	result workflow.Future
	cancel workflow.CancelFunc
}

func (d *delivery) ended() bool { return d.result.IsReady() }

// startDeliveries sends what is owed. A channel has one message in flight at a
// time, so that its messages arrive in order.
func (i *incident) startDeliveries(ctx workflow.Context) {
	for _, r := range i.Recipients {
		if i.deliveryTo(r) != nil {
			continue
		}
		why, owed := i.Take(r, workflow.Now(ctx))
		if !owed {
			continue
		}
		deliveryCtx, cancel := workflow.WithCancel(ctx)
		summary := fmt.Sprintf("Tier %d %s to %s: %s", r.Tier, why, r.Channel, i.Verdict.State)
		result := i.send(deliveryCtx, r, r.Worker, summary, alert.Attempts)
		i.deliveries = append(i.deliveries, &delivery{to: r, worker: r.Worker, why: why, result: result, cancel: cancel})
	}
}

// send delivers through the named worker, or else through any.
func (i *incident) send(ctx workflow.Context, r *alert.Recipient, worker, summary string, attempts int32) workflow.Future {
	taskQueue, patience := queue.ControlTaskQueue(i.queue), pickUpLimit
	if worker != "" {
		taskQueue, patience = WorkerTaskQueue(worker), workerPatience
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              taskQueue,
		ScheduleToStartTimeout: patience,
		Summary:                summary,
		StartToCloseTimeout:    alert.Timeout + 5*time.Second,
		// An attempt under way may still arrive, so nothing may overtake it.
		WaitForCancellation: true,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: time.Second, BackoffCoefficient: 2, MaximumInterval: alert.LongestBackoff, MaximumAttempts: attempts,
		},
	})
	var alerter *activities.Alerter
	return workflow.ExecuteActivity(ctx, alerter.Alert, activities.AlertInput{Channel: r.Channel, Message: i.Message(i.queue, i.key, r, i.resolution)})
}

func notPickedUp(err error) bool {
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
}

func (i *incident) deliveryTo(r *alert.Recipient) *delivery {
	for _, d := range i.deliveries {
		if d.to == r {
			return d
		}
	}
	return nil
}

func (i *incident) collectDeliveries(ctx workflow.Context) {
	for _, d := range slices.Clone(i.deliveries) {
		if d.ended() {
			i.collect(ctx, d)
		}
	}
}

// collect waits for a delivery to end and notes the outcome.
func (i *incident) collect(ctx workflow.Context, d *delivery) {
	var route alert.Route
	err, r := d.result.Get(ctx, &route), d.to
	i.deliveries = slices.DeleteFunc(i.deliveries, func(other *delivery) bool { return other == d })

	var failure *temporal.ApplicationError
	fromChannel := errors.As(err, &failure) // As opposed to a timeout or a cancellation.
	r.MayKnow = r.MayKnow || !fromChannel || failure.Type() != activities.AlertRefused
	switch {
	case err == nil:
		next := r.Worker
		r.Arrived(route)
		if next != d.worker { // New settings came meanwhile.
			r.Worker = next
		}
		return
	case notPickedUp(err):
		if r.Owed = cmp.Or(r.Owed, d.why); r.Worker == d.worker {
			r.Worker = ""
		}
		return
	case temporal.IsCanceledError(err):
		r.Owed = cmp.Or(r.Owed, d.why)
		return
	case !fromChannel:
		r.Owed, r.NotBefore = cmp.Or(r.Owed, d.why), workflow.Now(ctx).Add(alert.LongestBackoff)
	case !failure.NonRetryable():
		r.Owed, r.NotBefore = cmp.Or(r.Owed, d.why), workflow.Now(ctx).Add(max(alert.LongestBackoff, failure.NextRetryDelay()))
	}
	if r.Failed = true; r.Worker == d.worker {
		r.Worker = ""
	} else { // Other settings came meanwhile, and are yet to be tried.
		r.Owed, r.NotBefore = cmp.Or(r.Owed, d.why), time.Time{}
	}
	// If no channel works, the log is all there is.
	workflow.GetLogger(ctx).Error("alert not delivered", "channel", r.Channel, "incident", i.key, "queue", i.queue,
		"state", i.Verdict.State, "summary", i.Verdict.Summary, "error", err)
}

// cancelDeliveries ends every delivery. What did not arrive stays owed.
func (i *incident) cancelDeliveries(ctx workflow.Context) {
	for _, d := range i.deliveries {
		d.cancel()
	}
	for len(i.deliveries) > 0 {
		i.collect(ctx, i.deliveries[0])
	}
}

// cancelOutdated stops trying the channels that the policy has dropped or changed.
func (i *incident) cancelOutdated() {
	for _, d := range i.deliveries {
		if i.Policy.TierOf(d.to.Channel) == 0 || d.to.Worker != d.worker {
			d.cancel()
		}
	}
}

// takeOver goes on from where a worker got to while Temporal was away.
func (i *incident) takeOver(from alert.Incident) {
	i.Verdict, i.resolvedAt = from.Verdict, from.ResolvedAt
	i.resolution = cmp.Or(i.resolution, from.Resolution)
	for _, r := range i.Merge(from.Progress) {
		if d := i.deliveryTo(r); d != nil {
			d.why = "" // The worker has sent it.
			d.cancel()
		}
	}
}
