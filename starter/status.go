package starter

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/canaryq/canaryq/queue"
)

type (
	// Status is a queue's condition. Its Healthy method says whether all is well.
	Status = queue.Status
	// State is a queue's condition in one word.
	State = queue.State
	// An Incident is one episode of trouble.
	Incident = queue.Incident
)

// The states.
const (
	Working     = queue.Working
	Idle        = queue.Idle
	Paused      = queue.Paused
	Stopped     = queue.Stopped
	NoWorker    = queue.NoWorker
	Blind       = queue.Blind
	Denied      = queue.Denied
	Stalled     = queue.Stalled
	Unreachable = queue.Unreachable
	Unverified  = queue.Unverified
)

// workerWait is how long a worker has to answer before there counts as none.
const workerWait = 3500 * time.Millisecond

// Status returns the queue's condition. A queue that is stopped or has no live
// worker is a status, not an error.
func (q *Queue) Status(ctx context.Context) (Status, error) { return q.settledStatus(ctx, time.Second) }

func (q *Queue) settledStatus(ctx context.Context, patience time.Duration) (Status, error) {
	for until := time.Now().Add(patience); ; {
		status, err := q.status(ctx)
		if err != nil || !status.Settling || time.Now().After(until) {
			return status, err
		}
		select {
		case <-ctx.Done():
			return status, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (q *Queue) status(ctx context.Context) (Status, error) {
	status := Status{Queue: q.name}
	run, err := q.Run(ctx)
	if err != nil || !run.Running() {
		status.Verdict = run.Verdict
		return status, err
	}

	queryCtx, cancel := context.WithTimeout(ctx, workerWait)
	defer cancel()
	answer, err := q.temporal.QueryWorkflow(queryCtx, queue.OrchestratorID(q.name), "", queue.QueryStatus)
	if err == nil {
		return status, answer.Get(&status)
	}
	status.Verdict = queue.Verdict{
		State:   queue.NoWorker,
		Summary: "No worker answers for this queue, so no job runs and no alert is sent.",
		Fix:     "Start one with `canaryq worker`, on the same queue, Temporal address and namespace.",
	}
	if run.memo.State != "" {
		status.Summary += " It was last " + string(run.memo.State) + "."
	}
	if run.memo.Incident != "" {
		status.Incident = &queue.IncidentProgress{Key: run.memo.Incident}
	}
	return status, ctx.Err()
}

// A Run is the latest run of a queue's workflow.
type Run struct {
	ID string
	// Verdict says why it is not running, and is empty if it is.
	Verdict queue.Verdict
	memo    queue.StatusMemo
}

// Running reports whether the workflow is running.
func (r Run) Running() bool { return r.Verdict.State == "" }

// Run asks Temporal about the queue's workflow, which needs no worker.
func (q *Queue) Run(ctx context.Context) (Run, error) {
	stopped := queue.Verdict{State: queue.Stopped, Fix: "Run `canaryq start`, or start a worker."}
	described, err := q.temporal.DescribeWorkflow(ctx, queue.OrchestratorID(q.name), "")
	if isNotFound(err) {
		stopped.Cause, stopped.Summary = queue.NeverStarted, "The queue's workflow has not been started in this namespace."
		return Run{Verdict: stopped}, nil
	} else if err != nil {
		return Run{}, fmt.Errorf("describe queue %s: %w", q.name, err)
	}
	info := described.RawResponse.GetWorkflowExecutionInfo()
	run := Run{ID: info.GetExecution().GetRunId()}
	switch info.GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_RUNNING, enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		return run, readMemo(info.GetMemo(), queue.MemoStatus, &run.memo)
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		stopped.Cause, stopped.Summary = queue.StopAsked, "The queue was stopped. No job runs, and sight is not checked."
	default:
		stopped.Cause = queue.Terminated
		stopped.Summary = fmt.Sprintf("The queue's workflow ended as %s, without being asked to stop. No job runs, and sight is not checked.", info.GetStatus())
	}
	stopped.Since = info.GetCloseTime().AsTime()
	run.Verdict = stopped
	return run, nil
}

// Incidents lists the queue's most recent incidents, open ones first.
func (q *Queue) Incidents(ctx context.Context, limit int) ([]Incident, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf(
		"WorkflowType = 'Incident' AND TaskQueue = %q AND ExecutionStatus != 'ContinuedAsNew'", queue.ControlTaskQueue(q.name))}
	incidents := []Incident{}
	for more := true; more && len(incidents) < limit; more = len(request.NextPageToken) > 0 {
		page, err := q.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list incidents: %w", err)
		}
		for _, info := range page.GetExecutions()[:min(len(page.GetExecutions()), limit-len(incidents))] {
			incident, err := readIncident(info)
			if err != nil {
				return nil, err
			}
			if incident.Key != "" { // It has not begun, or has just continued as new.
				incidents = append(incidents, incident)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
	}
	return incidents, nil
}

func readIncident(info *workflow.WorkflowExecutionInfo) (Incident, error) {
	var incident Incident
	err := readMemo(info.GetMemo(), queue.MemoIncident, &incident)
	if incident.ResolvedAt.IsZero() && info.GetCloseTime() != nil { // It was terminated.
		incident.ResolvedAt = info.GetCloseTime().AsTime()
	}
	return incident, err
}

func readMemo[T any](memo *common.Memo, key string, into *T) error {
	return converter.GetDefaultDataConverter().FromPayload(memo.GetFields()[key], into)
}
