package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

func (o *orchestrator) status() queue.Status {
	status := queue.Status{
		Queue: o.queue, Verdict: o.Verdicts.worst(), Remembered: o.Identity,
		Settling: o.settling || o.woken || o.Pause != nil || o.Stopping,
	}
	if o.Incident != nil {
		status.Incident = &o.Incident.Progress
		status.Settling = status.Settling || o.Incident.Ack != ""
	}
	return status
}

// show brings the memo and the web UI's details up to date.
func (o *orchestrator) show(ctx workflow.Context) {
	verdict := o.Verdicts.worst()
	memo, description := queue.StatusMemo{State: verdict.State, Cause: verdict.Cause}, details(verdict)
	if open := o.Incident; open != nil {
		memo.Incident = open.Progress.Key
		description += fmt.Sprintf("\n\nIncident `%s` is open. It resolves after %s of health.", memo.Incident, alert.HealthNeeded)
	}
	o.display(ctx, memo, description)
}

func (o *orchestrator) showStopped(ctx workflow.Context, cause queue.Cause) {
	o.display(ctx, queue.StatusMemo{State: queue.Stopped, Cause: cause}, "**stopped**: `canaryq start` starts it again.")
}

func (o *orchestrator) display(ctx workflow.Context, memo queue.StatusMemo, description string) {
	workflow.SetCurrentDetails(ctx, queue.Address(description, o.queue))
	if !o.v1 {
		memo.Format, memo.Resolved, memo.Remembered, memo.Pausing = Format, o.Resolved, o.Identity, o.Pause != nil && *o.Pause
	}
	if memo == o.memo {
		return
	}
	o.memo = memo
	if err := workflow.UpsertMemo(ctx, map[string]any{queue.MemoStatus: memo}); err != nil {
		workflow.GetLogger(ctx).Warn("queue's memo not updated", "error", err)
	}
}
