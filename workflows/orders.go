package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/queue"
)

// recordOrders writes the pending orders to PostgreSQL, where claims obey them
// with or without Temporal. One that the database does not take stays pending.
func (o *orchestrator) recordOrders(ctx workflow.Context) {
	if !o.Started && !o.Stopping {
		// One attempt will do, as the workers also clear a stop when they find the workflow running.
		o.Started = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, once("start", workerSilence)), steps.RecordStart).Get(ctx, nil) == nil
	}
	o.recordPause(ctx)
}

func (o *orchestrator) recordPause(ctx workflow.Context) {
	asked := o.Pause
	if asked == nil {
		return
	}
	summary := "resume"
	if *asked {
		summary = "pause"
	}
	err := workflow.ExecuteActivity(forOrder(ctx, summary), steps.RecordPause, *asked, o.PausedBy).Get(ctx, nil)
	if err == nil && o.Pause == asked {
		o.Pause, o.settling = nil, true
	}
}

// stop ends the claims. If PostgreSQL does not take the order now, the workers
// record it when they find the workflow ended.
func (o *orchestrator) stop(ctx workflow.Context) {
	o.recordPause(ctx)
	cause := queue.StopAsked
	if o.cancelled {
		cause = queue.Terminated
	}
	var workers []string
	o.Started = false
	if err := workflow.ExecuteActivity(forOrder(ctx, "stop"), steps.RecordStop, cause).Get(ctx, &workers); err == nil {
		o.closeLanes(ctx, workers)
	}
	if !o.cancelled { // Nobody asked for that stop, so an open incident keeps escalating.
		o.resolveIncident(ctx, queue.ResolutionStopped)
	}
}

// forOrder tries again at once, because a worker on another database refuses an
// order, and the next attempt may reach one that takes it.
func forOrder(ctx workflow.Context, summary string) workflow.Context {
	options := once(summary, workerSilence)
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: 10 * time.Millisecond, BackoffCoefficient: 1, MaximumAttempts: 10}
	return workflow.WithActivityOptions(ctx, options)
}
