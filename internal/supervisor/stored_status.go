package supervisor

import (
	"context"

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
		if open, ok := decode(row); ok && row.Open {
			status.Incident = &queue.IncidentProgress{Key: row.Key, OpenedAt: row.OpenedAt, Tier: open.Progress.Tier, AckedBy: open.Progress.AckedBy}
		}
	}
	return status, err
}

// StoredWarnings returns the latest warnings that a queue was unattended. They have no workflow, so Temporal does not list them.
func StoredWarnings(ctx context.Context, db *store.DB, name string) (warnings []queue.Incident, err error) {
	rows, err := queues.IncidentsUnder(ctx, db, queues.WarningNames(name)...)
	for _, row := range rows {
		if warning, ok := decode(row); ok {
			warnings = append(warnings, warning.Summary())
		}
	}
	return warnings, err
}
