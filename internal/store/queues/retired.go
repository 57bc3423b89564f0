package queues

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
)

// Shared are the settings of a queue's workers that others go by: producers for a debounced
// job's longest delay, and the workers of other queues once this one has none.
type Shared struct {
	Queue   string
	MaxWait time.Duration // Zero is off.
	Keep    store.Retention
}

// Share records the settings of a worker's queues.
func Share(ctx context.Context, db *store.DB, settings []Shared) error {
	return db.Batch(ctx, store.TxSettings{RefusePolicies: true}, func(b *pgx.Batch) {
		// Workers list their queues in any order, and would deadlock on the rows.
		b.Queue(`SELECT pg_advisory_xact_lock(hashtext('canaryq.queue_settings'))`)
		for _, s := range settings {
			b.Queue(`INSERT INTO canaryq.queue_settings AS s VALUES ($1, nullif($2::interval, '0'), $3, $4)
				ON CONFLICT (queue) DO UPDATE SET max_wait = excluded.max_wait, keep_done = excluded.keep_done, keep_dead = excluded.keep_dead
				WHERE s IS DISTINCT FROM excluded`, s.Queue, s.MaxWait, s.Keep.Done, s.Keep.Dead)
		}
	})
}

// A Retired queue has jobs in canaryq.jobs, and no worker that removes its old ones.
type Retired struct {
	Name string
	// KeepDone and KeepDead are what its workers last had, or zero if it has had none.
	KeepDone, KeepDead time.Duration
}

// For a day after an upgrade, a queue with no settings on record may have workers that have yet to start, and that keep jobs for longer.
const retiredSQL = `
	SELECT name, coalesce(keep_done, '0'), coalesce(keep_dead, '0')
	FROM unnest(@names::text[]) name LEFT JOIN canaryq.queue_settings ON queue = name
	WHERE name NOT IN (SELECT queue FROM canaryq.workers WHERE ` + seenLatelySQL + ` EXCEPT SELECT queue FROM canaryq.mappings)
		AND (queue IS NOT NULL
			OR (SELECT max(tstamp) = min(tstamp) OR max(tstamp) < now() - interval '1 day' FROM canaryq.schema_version))`

// ListRetired finds the retired queues.
func ListRetired(ctx context.Context, db *store.DB) ([]Retired, error) {
	names, err := own.Queues(ctx, db)
	if err != nil {
		return nil, err
	}
	return store.Rows(ctx, db.Unfiltered(retiredSQL, store.Args{"names": names}), pgx.RowToStructByPos[Retired])
}
