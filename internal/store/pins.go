package store

import (
	"cmp"
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/sight"
)

// pins are the settings under which a worker's statements run. They last for
// one transaction, so they hold behind a pooler and undo what another client
// left on the connection, such as a SET ROLE.
type pins struct {
	zone string
	// refusePolicies turns a policy's silent filtering into an error.
	refusePolicies bool
}

// A queue's statistics are always stale, so the planner is held to the indexes.
// That inflates its costs, which would start the JIT compiler.
const pinSQL = `SELECT set_config('role', NULL, true), set_config('TimeZone', $1, true),
	set_config('row_security', $2, true), set_config('DateStyle', 'ISO', true),
	set_config('statement_timeout', '8s', true), set_config('lock_timeout', '2s', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('max_parallel_workers_per_gather', '0', true)`

// pinned sends the queued statements as one transaction, in one round trip.
func (db *DB) pinned(ctx context.Context, p pins, queue func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	var batch pgx.Batch
	batch.Queue(pinSQL, cmp.Or(p.zone, "UTC"), strconv.FormatBool(!p.refusePolicies))
	queue(&batch)
	err := db.pool.SendBatch(ctx, &batch).Close()
	if err != nil {
		if cause := Classify(err).Cause; cause == sight.NoConnection || cause == sight.ReadOnly {
			db.pool.Reset() // The others lead to the same place; new ones may not.
		}
	}
	return err
}

// collect runs one pinned statement and returns its rows.
func collect[T any](ctx context.Context, db *DB, p pins, sql string, args pgx.NamedArgs, scan pgx.RowToFunc[T]) ([]T, error) {
	var out []T
	err := db.pinned(ctx, p, func(b *pgx.Batch) { queueRows(b, &out, sql, args, scan) })
	if err != nil {
		return nil, err // Rows that arrived before the commit failed do not count.
	}
	return out, nil
}

func queueRows[T any](b *pgx.Batch, into *[]T, sql string, args pgx.NamedArgs, scan pgx.RowToFunc[T]) {
	b.Queue(sql, args).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, scan)
		return err
	})
}

// scanRow runs one pinned statement that returns one row.
func (db *DB) scanRow(ctx context.Context, p pins, sql string, args pgx.NamedArgs, into ...any) error {
	return db.pinned(ctx, p, func(b *pgx.Batch) {
		b.Queue(sql, args).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
	})
}

// exec runs one pinned statement that returns nothing.
func (db *DB) exec(ctx context.Context, p pins, sql string, args pgx.NamedArgs) error {
	return db.pinned(ctx, p, func(b *pgx.Batch) { b.Queue(sql, args) })
}
