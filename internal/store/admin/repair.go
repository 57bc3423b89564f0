package admin

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
)

// Retry makes dead, cancelled and scheduled jobs due now, the first two with a
// fresh set of attempts. It returns how many it changed.
func (r Records) Retry(ctx context.Context, f Filter) (int, error) {
	if r.adopted != nil {
		return r.change(ctx, f, r.adopted.SQL.Render("retry", r.pickedSQL()))
	}
	// A job whose unique key has been taken since gives the key up, and is not blocked.
	// One that has parents waits until they are looked at again.
	const hasParents = `ended AND told IS NOT NULL AND NOT (after, debounce_key) IS NULL`
	return r.change(ctx, f, `WITH picked AS (
			SELECT id, state <> 'scheduled' AS ended, row_number() OVER (PARTITION BY unique_key ORDER BY id) > 1 AS doubled
			FROM (`+r.pickedSQL()+`) job WHERE state IN ('dead', 'cancelled', 'scheduled')),
		changed AS (
			UPDATE canaryq.jobs job SET state = CASE WHEN `+hasParents+` THEN 'waiting' ELSE 'ready' END,
				told = CASE WHEN `+hasParents+` THEN 'partly' ELSE told END, note = NULL, cancelled_by = NULL,
				expires_at = CASE WHEN expires_at > now() THEN expires_at END, run_at = now(), finished_at = NULL, revivals = revivals + ended::integer,
				attempts = CASE WHEN ended THEN 0 ELSE attempts END, life = CASE WHEN NOT ended THEN life END,
				unique_key = CASE WHEN NOT ended OR NOT doubled AND NOT EXISTS (SELECT FROM canaryq.jobs twin WHERE twin.queue = job.queue
					AND twin.unique_key = job.unique_key AND twin.state IN ('scheduled', 'ready', 'running', 'waiting')) THEN unique_key END
			FROM picked WHERE job.id = picked.id AND state IN ('dead', 'cancelled', 'scheduled') RETURNING 1)
		SELECT count(*) FROM changed`)
}

// Cancel ends unfinished jobs, and returns how many. A running one's handler is interrupted.
func (r Records) Cancel(ctx context.Context, f Filter) (int, error) {
	if r.adopted != nil {
		return 0, NotApplicableError{errors.New("cancel does not apply to an adopted table: update or delete the row in " + r.AdoptedTable() +
			", and a running handler is interrupted")}
	}
	return r.change(ctx, f, `WITH changed AS (
		UPDATE canaryq.jobs SET state = 'cancelled', finished_at = now(), lease_token = NULL, lease_until = NULL, life = NULL, setbacks = NULL
		WHERE id IN (SELECT id FROM (`+r.pickedSQL()+`) job) AND state IN ('scheduled', 'ready', 'running', 'waiting') RETURNING 1)
		SELECT count(*) FROM changed`)
}

// change runs a WITH clause that defines "changed", and counts its rows. It has no time limit, as it may rightly take long.
func (r Records) change(ctx context.Context, f Filter, with string) (changed int, err error) {
	args, err := r.args(f)
	if err != nil {
		return 0, err
	}
	err = r.db.Tx(ctx, func(tx pgx.Tx) error {
		zone := "UTC"
		if r.adopted != nil {
			zone = r.adopted.Mapping().TimeZone()
		}
		if _, err := tx.Exec(ctx, `SELECT set_config('TimeZone', $1, true), pg_notify('canaryq', $2)`, zone, r.queue); err != nil {
			return err
		}
		query := pgx.QueuedQuery{SQL: with, Arguments: []any{args}}
		query.QueryRow(func(row pgx.Row) error { return row.Scan(&changed) })
		return store.WriteAs(ctx, tx, r.db.ActingRole(), &query)
	})
	// Release or cancel the jobs that depend on these. An error is ignored, since workers do the same at their next check.
	for more := err == nil && changed > 0 && r.adopted == nil; more; {
		more, _ = own.Settle(ctx, r.db)
	}
	return changed, err
}
