package supervisor

import (
	"context"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

// reportEnd logs a stop. A termination is an incident too, since it is as silent as blindness.
func (w *watcher) reportEnd(ctx context.Context, run starter.Run) error {
	last := w.reportedEnd
	run.Verdict = run.Verdict.Addressed(w.Queue)
	if run.Running() && last.Running() || run.ID == last.ID && run.Verdict.Cause == last.Verdict.Cause {
		return nil
	}
	if last.Verdict.Cause == queue.Terminated && run.Running() {
		// The new Orchestrator would take it over too, but later.
		_ = w.Temporal.SignalWorkflow(ctx, queue.IncidentID(w.Queue, terminationKey(last)), "", queue.SignalIncident,
			queue.IncidentControl{Resolution: "The queue was started again."})
	}
	switch cause := run.Verdict.Cause; {
	case run.Running():
	case cause == queue.Terminated:
		w.Logger.ErrorContext(ctx, run.Verdict.Summary, "state", queue.Stopped, "cause", cause, "fix", run.Verdict.Fix)
		if err := w.openTermination(ctx, run); err != nil {
			return err
		}
	case last.Verdict.Cause == queue.Terminated: // It was deleted since, and its incident stays open.
		return nil
	default:
		w.Logger.WarnContext(ctx, run.Verdict.Summary, "state", queue.Stopped, "cause", cause, "fix", run.Verdict.Fix)
	}
	w.reportedEnd = run
	return nil
}

// openTermination opens one incident for the run, however many workers notice.
func (w *watcher) openTermination(ctx context.Context, run starter.Run) error {
	key := terminationKey(run)
	_, err := w.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: queue.IncidentID(w.Queue, key), TaskQueue: queue.ControlTaskQueue(w.Queue),
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}, workflows.Incident, workflows.IncidentInput{Queue: w.Queue, Key: key, Verdict: run.Verdict, Policy: w.Alerts.Policy()})
	if err == nil { // No Orchestrator names this one, so it would not be followed otherwise.
		opened := alert.NewEscalation(alert.Progress{}, run.Verdict, w.Alerts.Policy(), time.Now().UTC())
		w.updateIncidents(func(i *incidents) {
			i.keepCopy(alert.Incident{Key: key, Verdict: run.Verdict, Progress: opened.Progress})
		})
	}
	return err
}

func terminationKey(run starter.Run) string {
	return workflows.IncidentKey(queue.Stopped, run.Verdict.Since, run.ID)
}
