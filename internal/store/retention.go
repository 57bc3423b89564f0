package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// pruneBatch keeps each delete short, so that it holds up no claim.
const pruneBatch = 1000

// Retention is how long finished jobs are kept. Cancelled ones count as dead.
type Retention struct{ Done, Dead time.Duration }

// Prune deletes one batch of what has outlived its retention, and reports
// whether there may be more. It touches no adopted table, and no lease that
// keeps a dead row from running again.
func (db *DB) Prune(ctx context.Context, queue string, keep Retention) (more bool, err error) {
	var deleted []int
	args := pgx.NamedArgs{"queue": queue, "done": keep.Done, "dead": keep.Dead, "limit": pruneBatch}
	err = db.pinned(ctx, pins{}, func(b *pgx.Batch) {
		for _, expired := range []struct{ table, where string }{
			{"canaryq.jobs", "state = 'done' AND finished_at < now() - @done::interval"},
			{"canaryq.jobs", "state IN ('dead', 'cancelled') AND finished_at < now() - @dead::interval"},
			{"canaryq.leases", "dead_at < now() - @dead::interval AND not_before < 'infinity'"},
			{"canaryq.ticks", "at < now() - interval '30 days'"},
		} {
			b.Queue(`WITH gone AS (DELETE FROM `+expired.table+` WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM `+expired.table+` WHERE queue = @queue AND `+expired.where+` LIMIT @limit FOR UPDATE SKIP LOCKED)) RETURNING 1)
				SELECT count(*) FROM gone`, args).QueryRow(func(row pgx.Row) error {
				deleted = append(deleted, 0)
				return row.Scan(&deleted[len(deleted)-1])
			})
		}
	})
	return err == nil && slices.Contains(deleted, pruneBatch), err
}
