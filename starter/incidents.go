package starter

import (
	"context"
	"fmt"

	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/canaryq/canaryq/queue"
)

// Incidents lists the queue's most recent incidents, open ones first. Those that had no workflow, such as
// warnings that a queue has no worker, are only in the record that `canaryq incidents` reads.
func (q *Queue) Incidents(ctx context.Context, limit int) ([]Incident, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf(
		"WorkflowType = %q AND TaskQueue = %q AND ExecutionStatus != 'ContinuedAsNew'",
		queue.IncidentWorkflow, queue.ControlTaskQueue(q.name))}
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
			if incident.Key != "" { // The memo is empty until the run has begun.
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

// orphan returns the incident that a terminated Orchestrator has left open, if it can be read.
func (q *Queue) orphan(ctx context.Context) *queue.IncidentProgress {
	incidents, _ := q.Incidents(ctx, 1) // The status stands without it.
	if len(incidents) == 0 || !incidents[0].ResolvedAt.IsZero() {
		return nil
	}
	open := incidents[0]
	return &queue.IncidentProgress{Key: open.Key, OpenedAt: open.OpenedAt, Tier: open.Tier, AckedBy: open.AckedBy}
}
