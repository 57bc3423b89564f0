package admin

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// A Repair is something to do to jobs. Its verb names its statement.
type Repair struct {
	Verb, Done string
	from       []jobs.State
}

var (
	// Retry makes jobs due now, the dead and the cancelled with a fresh set of attempts.
	Retry = Repair{"retry", "retried", []jobs.State{jobs.Dead, jobs.Cancelled, jobs.Scheduled}}
	// Cancel ends jobs, and interrupts the handlers of those that are running.
	Cancel = Repair{"cancel", "cancelled", []jobs.State{jobs.Waiting, jobs.Scheduled, jobs.Ready, jobs.Running}}
)

// States lists those from which a repair changes a job of this table.
func (r Records) States(repair Repair) []jobs.State {
	return xslices.Filter(repair.from, func(state jobs.State) bool { return r.adopted == nil || state == jobs.Dead })
}

// Repair changes the filter's jobs, and returns how many. It has no time limit, as it may rightly take long.
func (r Records) Repair(ctx context.Context, repair Repair, f Filter) (changed int, err error) {
	args, err := r.args(&f)
	if err != nil {
		return 0, err
	}
	if r.States(repair) == nil {
		return 0, refusal.Conflict.Errorf("cancel does not apply to an adopted table: "+
			"update or delete the row in %s, and a running handler is interrupted", r.Mapping.Table)
	}
	sql := r.render(repair.Verb, listing{})
	zone := "UTC"
	if r.adopted != nil {
		sql = r.adopted.SQL.Render("retry", r.render("picked", listing{}))
		zone = r.Mapping.TimeZone()
	}
	err = r.DB.Tx(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT set_config('TimeZone', $1, true), pg_notify('canaryq', $2)`, zone, r.Name); err != nil {
			return err
		}
		query := pgx.QueuedQuery{SQL: sql, Arguments: []any{args}}
		query.QueryRow(func(row pgx.Row) error { return row.Scan(&changed) })
		return store.WriteAs(ctx, tx, r.DB.ActingRole(), &query)
	})
	// Release or cancel the jobs that depend on these. An error is ignored, since workers do the same at their next check.
	for more := err == nil && changed > 0 && r.adopted == nil; more; {
		more, _ = own.Settle(ctx, r.DB)
	}
	return changed, err
}
