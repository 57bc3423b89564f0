package own

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

const promoteSQL = `WITH promoted AS (
		UPDATE canaryq.jobs SET state = 'ready' WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM canaryq.jobs WHERE queue = @queue AND ` + promotableSQL + `
			ORDER BY run_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED))
		RETURNING state)
	SELECT count(*), CASE WHEN count(*) > 0 THEN pg_notify('canaryq', @queue)::text END
	FROM promoted WHERE state = 'ready'`

// overdueSQL picks the queue's jobs to cancel because they have expired.
const overdueSQL = `queue = @queue AND ` + hasExpiredSQL + ` AND finished_at IS NULL AND coalesce(state IN ('waiting', 'scheduled', 'ready'), false)`

const expiryNoteSQL = `'It expired at ' || to_char(expires_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"') || ', before it had started.'`

const expireSQL = `WITH expired AS (
		UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), note = coalesce(` + expiryNoteSQL + `, 'It expired.'),
			errors = coalesce(errors, '[]') || jsonb_build_object('attempt', attempts, 'at', now(), 'error', ` + expiryNoteSQL + `)
		WHERE ctid = ANY (ARRAY(SELECT ctid FROM canaryq.jobs WHERE ` + overdueSQL + ` ORDER BY expires_at LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED))
		RETURNING state)
	SELECT count(*) FROM expired WHERE state = 'cancelled'`

// hasUpkeepSQL is true while Promote has work.
const hasUpkeepSQL = `(EXISTS (SELECT FROM canaryq.jobs WHERE queue = @queue AND ` + promotableSQL + `)
	OR EXISTS (SELECT FROM canaryq.jobs WHERE ` + overdueSQL + `) OR ` + unsettledSQL + `)`

// Promote also cancels the jobs that have expired, and settles dependants.
func (t *Table) Promote(ctx context.Context) error {
	args := pgx.NamedArgs{"queue": t.queue, "limit": store.UpkeepBatch}
	for {
		var expired, promoted int
		err := t.db.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
			b.Queue(expireSQL, args).QueryRow(func(row pgx.Row) error { return row.Scan(&expired) })
			b.Queue(promoteSQL, args).QueryRow(func(row pgx.Row) error { return row.Scan(&promoted, nil) })
		})
		more, unsettled := Settle(ctx, t.db)
		if err = cmp.Or(err, unsettled); err != nil || !more && max(expired, promoted) < store.UpkeepBatch {
			return err
		}
	}
}
