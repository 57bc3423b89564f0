package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

func (o *orchestrator) status() queue.Status {
	return queue.Status{
		Queue: o.queue, Verdict: o.verdict(), Incident: o.Record.Progress(),
		Settling: !o.resting || o.checkNow || len(o.Orders) > 0 || o.Stopping,
	}
}

// show brings the memo and the web UI's details up to date.
func (o *orchestrator) show(ctx workflow.Context) {
	verdict := o.verdict()
	memo := queue.StatusMemo{State: verdict.State, Cause: verdict.Cause}
	description := details(verdict)
	if open := o.Record.Open(); open != nil {
		memo.Incident = open.Key
		description += fmt.Sprintf("\n\nIncident `%s` is open. It resolves after %s of health.", open.Key, alert.HealthNeeded)
	}
	o.display(ctx, memo, description)
}

func (o *orchestrator) showStopped(ctx workflow.Context, cause queue.Cause) {
	o.display(ctx, queue.StatusMemo{State: queue.Stopped, Cause: cause}, "**stopped**: `canaryq start` starts it again.")
}

func (o *orchestrator) display(ctx workflow.Context, memo queue.StatusMemo, description string) {
	workflow.SetCurrentDetails(ctx, queue.Address(description, o.queue))
	memo.Format = Format
	memo.Remembered = o.Identity
	memo.Pausing = o.isPending(queue.ActionPause)
	if memo != o.memo {
		o.memo = memo
		upsertMemo(ctx, map[string]any{queue.MemoStatus: memo})
	}
}
