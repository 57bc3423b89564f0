package supervisor

import (
	"context"
	"encoding/json"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// StoredStatus makes a queue's status of what its workers last stored in
// PostgreSQL, for when Temporal does not answer.
func StoredStatus(ctx context.Context, db *store.DB, name string) (queue.Status, error) {
	status := queue.Status{Queue: name, Source: queue.FromPostgreSQL}
	settings, err := queues.Read(ctx, db, name)
	if err != nil {
		return status, err
	}
	verdicts, err := queues.Verdicts(ctx, db, name)
	if err != nil {
		return status, err
	}
	switch {
	case settings.Stop != nil:
		status.Verdict = queue.Stop(settings.Stop.Cause, settings.Stop.Since)
	case len(verdicts) == 0:
		status.Verdict = queue.Verdict{
			State: queue.NoWorker, Summary: "No worker has been there in the last half minute, so no job runs and no alert is sent.",
			Fix: "Start one with `canaryq worker`. It needs no Temporal if this queue has run before.",
		}
	default:
		status.Verdict = queue.Worst(verdicts[0], verdicts[1:]...)
	}
	status.Verdict = status.Addressed(name)

	stored, err := queues.Incidents(ctx, db, name)
	for _, row := range stored {
		var open alert.Incident
		if row.Open && json.Unmarshal(row.Progress, &open) == nil {
			status.Incident = &queue.IncidentProgress{Key: row.Key, OpenedAt: row.OpenedAt, Tier: open.Progress.Tier, AckedBy: open.Progress.AckedBy}
		}
	}
	return status, err
}
