package operate

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// StoredIncidents returns the workers' copies of a queue's latest incidents and warnings, newest first.
func (s *Service) StoredIncidents(ctx context.Context, name string) ([]alert.Incident, error) {
	rows, err := queues.IncidentsUnder(ctx, s.DB, append(queues.WarningNames(name), name)...)
	incidents := make([]alert.Incident, len(rows))
	for i, row := range rows {
		err = errors.Join(err, json.Unmarshal(row.Progress, &incidents[i]))
		incidents[i].Key, incidents[i].Progress.OpenedAt = row.Key, row.OpenedAt
	}
	return incidents, err
}

// copyIsGoodAfter is how long a page waits for Temporal when the workers' copy, a few seconds old, would do.
const copyIsGoodAfter = 150 * time.Millisecond

// Incident reads an incident from its workflow, or else from the workers' copy.
func (s *Service) Incident(ctx context.Context, name, key string) (alert.Incident, error) {
	var incident alert.Incident
	patience := temporalLimit
	stored, _ := s.StoredIncidents(ctx, name) // The database may be what the incident is about.
	for _, copied := range stored {
		if copied.Key == key {
			incident, patience = copied, copyIsGoodAfter
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	described, err := s.Temporal.DescribeWorkflow(ctx, queue.IncidentID(name, key), "")
	var fresh alert.Incident
	var record queue.Incident
	switch {
	case err == nil && described.GetMemoValue(workflows.MemoHandover, &fresh) == nil:
		incident = fresh
	case incident.Key != "":
		return incident, nil
	case err == nil && described.GetMemoValue(queue.MemoIncident, &record) == nil: // The first release opened it.
		incident = alert.Incident{
			Key: key, Verdict: queue.Verdict{State: record.State, Cause: record.Cause, Summary: record.Summary},
			Progress: alert.Progress{OpenedAt: record.OpenedAt, Tier: record.Tier, AckedBy: record.AckedBy}, ResolvedAt: record.ResolvedAt,
		}
	case err == nil || is[*serviceerror.NotFound](err):
		return incident, Refuse(Missing, "queue %.100s has no incident %.100q: Temporal keeps one only for its namespace's retention", name, key)
	default:
		return incident, Refuse(Unavailable, "Temporal does not answer, and only it keeps older incidents (%s)", err)
	}
	info := described.RawResponse.GetWorkflowExecutionInfo()
	if incident.Resolution == "" && info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING && info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		incident.Resolution, incident.ResolvedAt = "Its workflow has ended.", info.GetCloseTime().AsTime()
	}
	return incident, nil
}
