package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

// isOutdated reports a run of an earlier release, which this one could not replay. A run with no memo has yet to begin.
func isOutdated(run starter.Run) bool {
	return run.Memo.State != "" && run.Memo.Format < workflows.Format
}

// retire ends an earlier release's workflows. New ones go on from PostgreSQL, so each incident is put there first.
func (w *watcher) retire(ctx context.Context, run starter.Run) error {
	query := fmt.Sprintf("WorkflowType = %q AND TaskQueue = %q AND ExecutionStatus = 'Running'",
		queue.IncidentWorkflow, queue.ControlTaskQueue(w.Queue))
	running, err := w.Temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query})
	if err != nil {
		return err
	}
	for _, info := range running.GetExecutions() {
		if err := w.retireIncident(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId()); err != nil {
			return err
		}
	}
	return w.terminate(ctx, queue.OrchestratorID(w.Queue), run.ID)
}

func (w *watcher) retireIncident(ctx context.Context, id, runID string) error {
	described, err := w.Temporal.DescribeWorkflow(ctx, id, runID)
	if err != nil {
		return err
	}
	var format int
	if described.GetMemoValue(workflows.MemoFormat, &format) == nil && format >= workflows.Format {
		return nil
	}
	var summary queue.Incident
	if described.GetMemoValue(queue.MemoIncident, &summary) != nil { // It has yet to begin, and has told nobody.
		return nil
	}
	now := time.Now()
	imported := alert.FromSummary(summary, w.Alerts.Policy(), now)
	// Naming the incident has it read also if it has ended.
	named := alert.Record{Incidents: []alert.Incident{{Key: imported.Key, OpenedAt: imported.OpenedAt}}}
	_, stored := w.keeper.Update(ctx, named, func(r *alert.Record) {
		incident := r.Find(imported.Key)
		if incident.Verdict().State == "" {
			incident.Merge(imported)
		}
		if summary.AckedBy != "" {
			incident.Acknowledge(summary.AckedBy, now)
		}
		if !summary.ResolvedAt.IsZero() {
			incident.Resolve("It was over before canaryq was upgraded.", now)
		}
	})
	if !stored {
		return errors.New("an incident of an earlier release cannot be recorded yet")
	}
	return w.terminate(ctx, id, runID)
}

func (w *watcher) terminate(ctx context.Context, id, runID string) error {
	err := w.Temporal.TerminateWorkflow(ctx, id, runID, "A newer release of canaryq replaces this workflow.")
	if errors.As(err, new(*serviceerror.NotFound)) {
		return nil
	}
	return err
}
