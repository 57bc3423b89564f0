package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"go.temporal.io/sdk/client"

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

// A worker has workerWait to answer before there counts as none. The question is
// asked again meanwhile, because one that went to a worker as it stopped is lost.
const workerWait, askEvery = 4500 * time.Millisecond, time.Second

// Status returns the queue's condition. A queue that is stopped or has no live
// worker is a status, not an error.
func (q *Queue) Status(ctx context.Context) (Status, error) {
	status, err := q.settledStatus(ctx, time.Second)
	status.Verdict = status.Addressed(q.name)
	return status, err
}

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
		if status.Verdict = run.Verdict; status.Cause == queue.Terminated {
			status.Incident = q.orphan(ctx)
		}
		return status, err
	}

	if answer := q.ask(ctx); answer != nil {
		return status, answer.Get(&status)
	}
	status.Verdict = queue.Verdict{
		State:   queue.NoWorker,
		Summary: "No worker answers for this queue, so no job runs and no alert is sent.",
		Fix:     "Start one with `canaryq worker`, on the same Temporal address and namespace.",
	}
	if run.Memo.State != "" {
		status.Summary += " It was last " + string(run.Memo.State) + "."
	}
	if run.Memo.Incident != "" {
		status.Incident = &queue.IncidentProgress{Key: run.Memo.Incident}
	}
	return status, ctx.Err()
}

// orphan returns the newest incident that is open with no workflow to report it, if it can be read.
func (q *Queue) orphan(ctx context.Context) *queue.IncidentProgress {
	incidents, _ := q.Incidents(ctx, 1) // The status stands without it.
	if len(incidents) == 0 || !incidents[0].ResolvedAt.IsZero() {
		return nil
	}
	open := incidents[0]
	return &queue.IncidentProgress{Key: open.Key, OpenedAt: open.OpenedAt, Tier: open.Tier, AckedBy: open.AckedBy}
}

// ask returns the first answer to the status query, or nil.
func (q *Queue) ask(ctx context.Context) converter.EncodedValue {
	ctx, cancel := context.WithTimeout(ctx, workerWait)
	defer cancel()
	answers := make(chan converter.EncodedValue, 1)
	for {
		go func() {
			if answer, err := q.temporal.QueryWorkflow(ctx, queue.OrchestratorID(q.name), "", queue.QueryStatus); err == nil {
				select {
				case answers <- answer:
				default:
				}
			}
		}()
		select {
		case answer := <-answers:
			return answer
		case <-ctx.Done():
			return nil
		case <-time.After(askEvery):
		}
	}
}

// A Run is the latest run of a queue's workflow.
type Run struct {
	ID string
	// Verdict says why it is not running, and is empty if it is.
	Verdict queue.Verdict
	// Memo is what the run last wrote of itself.
	Memo queue.StatusMemo
	// WaitingSince is set while the run has news that no worker has processed.
	WaitingSince time.Time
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
		}
		return run, readMemo(described, queue.MemoStatus, &run.Memo)
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		run.Verdict = queue.Stop(queue.StopAsked, info.GetCloseTime().AsTime())
	default:
		if deleted, err := q.isBeingDeleted(ctx, run.ID); deleted || err != nil {
			return missing, err
		}
		run.Verdict = queue.Stop(queue.Terminated, info.GetCloseTime().AsTime())
	}
	return run, nil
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
			incident, err := q.readIncident(ctx, info)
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

// readIncident describes the run, since the client decodes no memo in a listing.
func (q *Queue) readIncident(ctx context.Context, info *workflow.WorkflowExecutionInfo) (Incident, error) {
	var incident Incident
	described, err := q.temporal.DescribeWorkflow(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
	if isNotFound(err) { // Its retention has just run out.
		return incident, nil
	} else if err != nil {
		return incident, fmt.Errorf("describe an incident: %w", err)
	}
	err = readMemo(described, queue.MemoIncident, &incident)
	if incident.ResolvedAt.IsZero() && info.GetCloseTime() != nil { // It was terminated.
		incident.ResolvedAt = info.GetCloseTime().AsTime()
	}
	return incident, err
}

// readMemo decodes with the client's data converter, and so with its codec.
func readMemo[T any](run *client.WorkflowExecutionDescription, key string, into *T) error {
	if err := run.GetMemoValue(key, into); err != nil && !errors.Is(err, temporal.ErrNoData) {
		return fmt.Errorf("read the workflow's memo; if its workers use a payload codec, use it too, as with TEMPORAL_CODEC_ENDPOINT: %w", err)
	}
	return nil
}
