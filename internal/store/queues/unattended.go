package queues

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/queue"
)

// Unattended lists the queues that may have work and that nobody answers for,
// as they have no live worker or were stopped. It also returns those that are served.
func Unattended(ctx context.Context, db *store.DB) (names, served []string, err error) {
	var others []string
	err = db.ScanRow(ctx, unfiltered, `
		WITH served AS (SELECT queue FROM canaryq.workers WHERE `+seenLatelySQL+` EXCEPT SELECT queue FROM canaryq.stops WHERE cause = @asked)
		SELECT ARRAY(TABLE served), ARRAY(
			SELECT queue FROM canaryq.mappings UNION SELECT queue FROM canaryq.schedules WHERE next_run_at < now() EXCEPT TABLE served)`,
		pgx.NamedArgs{"asked": string(queue.StopAsked)}, &served, &others)
	if err != nil {
		return nil, nil, err
	}
	names, err = own.Wanting(ctx, db, served)
	names = append(names, others...)
	slices.Sort(names)
	slices.Sort(served)
	return slices.Compact(names), served, err
}

// A warning about an unattended queue is stored as an incident under a name that
// no queue can have, so that the queue's own workers leave it alone when they come.
const warningSuffix = "/unattended"

// WarningName is the name under which [SaveIncident] stores such a warning.
func WarningName(queue string) string { return queue + warningSuffix }

// Warnings returns the warnings that are open or have a resolution to deliver, by queue.
func Warnings(ctx context.Context, db *store.DB) (map[string]Incident, error) {
	type warning struct {
		Queue string
		Incident
	}
	rows, err := store.Collect(ctx, db, unfiltered, `SELECT split_part(queue, '/', 1), `+incidentColumns+`
		FROM canaryq.incidents WHERE direct AND queue LIKE '%`+warningSuffix+`' ORDER BY opened_at`, nil, pgx.RowToStructByPos[warning])
	warnings := map[string]Incident{}
	for _, row := range rows {
		warnings[row.Queue] = row.Incident
	}
	return warnings, err
}
