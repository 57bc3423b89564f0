package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/canaryq/canaryq/queue"
)

// A Run is the latest run of a queue's workflow.
type Run struct {
	ID string
	// Verdict says why it is not running, and is empty if it is.
	Verdict queue.Verdict
	// Memo is what the run last wrote of itself.
	Memo queue.StatusMemo
	// WaitingSince is set while the run has news that no worker has processed.
	WaitingSince time.Time
	// Held says that a worker has taken that news. If the worker has just stopped, Temporal waits 10 s for it.
	Held bool
}

// Running reports whether the workflow is running.
func (r Run) Running() bool { return r.Verdict.State == "" }

// Run asks Temporal about the queue's workflow, which needs no worker.
func (q *Queue) Run(ctx context.Context) (Run, error) {
	missing := Run{Verdict: queue.Stop(queue.NeverStarted, time.Time{})}
	described, err := q.temporal.DescribeWorkflow(ctx, queue.OrchestratorID(q.name), "")
	if isNotFound(err) {
		return missing, nil
	} else if err != nil {
		return Run{}, fmt.Errorf("describe queue %s: %w", q.name, err)
	}
	info := described.RawResponse.GetWorkflowExecutionInfo()
	run := Run{ID: info.GetExecution().GetRunId()}
	switch info.GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_RUNNING, enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		if task := described.RawResponse.GetPendingWorkflowTask(); task != nil {
			run.WaitingSince = task.GetOriginalScheduledTime().AsTime()
			run.Held = task.GetState() == enums.PENDING_WORKFLOW_TASK_STATE_STARTED
		}
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		run.Verdict = queue.Stop(queue.StopAsked, info.GetCloseTime().AsTime())
	default:
		if deleted, err := q.isBeingDeleted(ctx, run.ID); deleted || err != nil {
			return missing, err
		}
		run.Verdict = queue.Stop(queue.Terminated, info.GetCloseTime().AsTime())
	}
	return run, readMemo(described, queue.MemoStatus, &run.Memo)
}

// isBeingDeleted tells a deletion from a termination, with which Temporal begins one.
func (q *Queue) isBeingDeleted(ctx context.Context, runID string) (bool, error) {
	events := q.temporal.GetWorkflowHistory(ctx, queue.OrchestratorID(q.name), runID, false, enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !events.HasNext() {
		return false, nil
	}
	last, err := events.Next()
	if err != nil && !isNotFound(err) {
		return false, fmt.Errorf("read how queue %s ended: %w", q.name, err)
	}
	return err != nil || last.GetWorkflowExecutionTerminatedEventAttributes().GetReason() == "Delete workflow execution", nil
}

// readMemo decodes with the client's data converter, and so with its codec.
func readMemo[T any](run *client.WorkflowExecutionDescription, key string, into *T) error {
	if err := run.GetMemoValue(key, into); err != nil && !errors.Is(err, temporal.ErrNoData) {
		return fmt.Errorf("read the workflow's memo; "+
			"if its workers use a payload codec, use it too, as with TEMPORAL_CODEC_ENDPOINT: %w", err)
	}
	return nil
}
