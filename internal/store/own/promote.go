package own

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// promoteSQL takes the oldest jobs. In a crowd, which takes many batches, it takes
// the most urgent. Only jobs with a priority are indexed by it, so the search for
// the others passes over those of lower priority; @since spares it doing so twice.
func promoteSQL(crowd bool) string {
	first := func(where, order string) string {
		return `SELECT * FROM (SELECT ctid FROM canaryq.jobs WHERE queue = @queue AND ` + promotableSQL + where + `
			ORDER BY ` + order + ` LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED) due`
	}
	due := first("", "run_at")
	if crowd {
		due = first(" AND priority > 0", "priority DESC, run_at") +
			" UNION ALL " + first(" AND priority = 0 AND run_at >= @since::text::timestamptz", "run_at") +
			" UNION ALL " + first(" AND priority < 0", "priority DESC, run_at") + " LIMIT @limit"
	}
	return `WITH promoted AS (UPDATE canaryq.jobs SET state = 'ready' WHERE ctid = ANY (ARRAY(` + due + `)) RETURNING state, priority)
		SELECT count(*), CASE WHEN @crowd::boolean AND min(priority) < 0 THEN now()::text ELSE @since::text END,
			CASE WHEN count(*) > 0 THEN pg_notify('canaryq', @queue)::text END
		FROM promoted WHERE state = 'ready'`
}

const nextDueSQL = `(SELECT date_part('epoch', min(run_at) - clock_timestamp()) FROM canaryq.jobs
	WHERE queue = @queue AND state = 'scheduled' AND run_at > now() AND run_at < now() + @soon::interval)`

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
	OR EXISTS (SELECT FROM canaryq.jobs WHERE ` + overdueSQL + `) OR ` + UnsettledSQL + `)`

// Promote also cancels the jobs that have expired, and settles dependants.
func (t *Table) Promote(ctx context.Context) error {
	since, promoted := "-infinity", 0
	for {
		more, unsettled := Settle(ctx, t.db) // First, as the next link of a chain is waiting for it.
		var expired int
		crowd := promoted == store.UpkeepBatch
		args := store.Args{"queue": t.queue, "limit": store.UpkeepBatch, "crowd": crowd, "since": since}
		err := t.db.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
			b.Queue(expireSQL, args).QueryRow(func(row pgx.Row) error { return row.Scan(&expired) })
			b.Queue(promoteSQL(crowd), args).QueryRow(func(row pgx.Row) error { return row.Scan(&promoted, &since, nil) })
		})
		if err = cmp.Or(err, unsettled); err != nil || !more && expired == 0 && promoted < store.UpkeepBatch {
			return err
		}
	}
}
