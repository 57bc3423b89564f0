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
		return r.change(ctx, f, r.adopted.SQL.Render("retry", r.render("picked", listing{})))
	}
	return r.change(ctx, f, r.render("retry", listing{}))
}

// Cancel ends unfinished jobs, and returns how many. A running one's handler is interrupted.
func (r Records) Cancel(ctx context.Context, f Filter) (int, error) {
	if r.adopted != nil {
		return 0, NotApplicableError{errors.New("cancel does not apply to an adopted table: update or delete the row in " +
			r.AdoptedTable() + ", and a running handler is interrupted")}
	}
	return r.change(ctx, f, r.render("cancel", listing{}))
}

// change runs a statement that yields a count. It has no time limit, as it may rightly take long.
func (r Records) change(ctx context.Context, f Filter, sql string) (changed int, err error) {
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
		query := pgx.QueuedQuery{SQL: sql, Arguments: []any{args}}
		query.QueryRow(func(row pgx.Row) error { return row.Scan(&changed) })
		return store.WriteAs(ctx, tx, r.db.ActingRole(), &query)
	})
	// Release or cancel the jobs that depend on these. An error is ignored, since workers do the same at their next check.
	for more := err == nil && changed > 0 && r.adopted == nil; more; {
		more, _ = own.Settle(ctx, r.db)
	}
	return changed, err
}
