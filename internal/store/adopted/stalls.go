package adopted

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// A trigger may wait for a lock, or run on and on, for one row only. Finding that row takes
// several tries, and each of its retries another, so for a while writes get short time limits.

const (
	// hurryFor outlasts the longest wait of a row that is set aside.
	hurryFor    = 2 * time.Minute
	hurriedSQL  = `SELECT set_config('lock_timeout', '100ms', true), set_config('statement_timeout', '500ms', true)`
	stalledRest = 10 * time.Second
)

// change runs a statement that updates the table's rows, and so fires its triggers.
// If around is set, it adds more statements to the transaction.
func change[T any](ctx context.Context, t *Table, around func(func(*pgx.Batch)) func(*pgx.Batch), sql string, args pgx.NamedArgs, scan pgx.RowToFunc[T]) ([]T, error) {
	var rows []T
	stalled := t.stalledAt.Load()
	hurried := stalled != nil && time.Since(*stalled) < hurryFor
	fill := func(b *pgx.Batch) {
		if hurried {
			b.Queue(hurriedSQL)
		}
		store.QueueRows(b, &rows, sql, args, scan)
	}
	if around != nil {
		fill = around(fill)
	}
	settings := t.settings()
	settings.KeepPlans = true
	err := t.db.Batch(ctx, settings, fill)
	switch {
	case err == nil:
		return rows, nil
	case store.StalledInTrigger(err):
		t.stalledAt.Store(new(time.Now()))
		return nil, &store.RowError{Err: err}
	case hurried && store.TimedOut(err): // The short limits must not be what fails a sound statement.
		t.stalledAt.Store(nil)
		return change(ctx, t, around, sql, args, scan)
	}
	return nil, err
}
