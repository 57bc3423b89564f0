package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
)

const (
	// pickUpLimit is how long a step waits for a worker, so that it cannot hold the loop for ever.
	pickUpLimit = 10 * time.Second
	// workerSilence is how soon a check on a dead worker is given up.
	workerSilence = 6 * time.Second
	// A workflow rolls over at its first quiet moment past this many events, and by force at twice as many.
	historyLimit = 2000
)

// steps is nil. Its methods serve only to name the activities.
var steps *activities.Activities

// once gives an activity a single attempt, since the loop comes round to it again anyway.
func once(summary string, limit time.Duration) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary: summary, ScheduleToStartTimeout: pickUpLimit, StartToCloseTimeout: limit,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}
}

// backOff keeps a step that keeps failing from spinning the loop.
func (o *orchestrator) backOff(ctx workflow.Context, step string, err error) {
	workflow.GetLogger(ctx).Warn(step+" did not complete, and will be tried again", "error", err)
	awaitFor(ctx, time.Second, "before trying again", func() bool { return o.stopsNow() })
}

func shouldRollOver(ctx workflow.Context, quiet bool) bool {
	info := workflow.GetInfo(ctx)
	length := info.GetCurrentHistoryLength()
	return info.GetContinueAsNewSuggested() || length >= 2*historyLimit || length >= historyLimit && quiet
}

func upsertMemo(ctx workflow.Context, memo map[string]any) {
	if err := workflow.UpsertMemo(ctx, memo); err != nil {
		workflow.GetLogger(ctx).Warn("memo not updated", "error", err)
	}
}
