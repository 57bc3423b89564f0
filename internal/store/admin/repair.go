package admin

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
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
	// It takes rows and keys in no order, so it gives way to a producer or a worker well before that would be a deadlock.
	zone, patience := "UTC", "200ms"
	if r.adopted != nil {
		sql = r.adopted.SQL.Render("retry", r.render("picked", listing{}))
		zone, patience = r.Mapping.TimeZone(), "0"
	}
	change := func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT set_config('TimeZone', $1, true), set_config('lock_timeout', $2, true), pg_notify('canaryq', $3)`,
			zone, patience, r.Name)
		if err != nil {
			return err
		}
		query := pgx.QueuedQuery{SQL: sql, Arguments: []any{args}}
		query.QueryRow(func(row pgx.Row) error { return row.Scan(&changed) })
		return store.WriteAs(ctx, tx, r.DB.ActingRole(), &query)
	}
	err = r.DB.Tx(ctx, change)
	for pause := time.Millisecond; r.adopted == nil && lostRace(err) && wait.Sleep(ctx, pause); pause = min(2*pause, time.Second) {
		err = r.DB.Tx(ctx, change)
	}
	// Release or cancel the jobs that depend on these. An error is ignored, since workers do the same at their next check.
	for more := err == nil && changed > 0 && r.adopted == nil; more; {
		more, _ = store.Settle(ctx, r.DB, "")
	}
	return changed, err
}

// lostRace reports whether another transaction holds a row, or has just taken a unique key.
func lostRace(err error) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	return store.StateOf(err) == store.LockNotAvailable || ok && refused.ConstraintName == "jobs_unique_key"
}
