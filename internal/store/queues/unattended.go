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
		store.Args{"asked": string(queue.StopAsked)}, &served, &others)
	if err != nil {
		return nil, nil, err
	}
	names, err = own.Wanting(ctx, db, served)
	names = append(names, others...)
	slices.Sort(names)
	slices.Sort(served)
	return slices.Compact(names), served, err
}

// WarningName is the name under which [SaveIncident] stores a warning about an unattended
// queue. No queue can have it, so the queue's own workers leave the warning alone when
// they come. A warning that goes only to the log has a name of its own.
func WarningName(queue string, logOnly bool) string {
	if logOnly {
		return queue + "/logged"
	}
	return queue + "/unattended"
}

// WarningNames lists each [WarningName] of a queue.
func WarningNames(queue string) []string {
	return []string{WarningName(queue, false), WarningName(queue, true)}
}

// A Warning is an incident about an unattended queue.
type Warning struct {
	Queue    string
	StoredAs string // Its [WarningName].
	Incident
}

// Warnings returns those that are open or have a resolution to deliver, oldest first.
func Warnings(ctx context.Context, db *store.DB) ([]Warning, error) {
	return store.Collect(ctx, db, unfiltered, `SELECT split_part(queue, '/', 1), queue, `+incidentColumns+`
		FROM canaryq.incidents WHERE direct AND queue LIKE '%/%' ORDER BY opened_at`, nil, pgx.RowToStructByPos[Warning])
}
