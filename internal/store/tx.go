package store

import (
	"cmp"
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/queue"
)

// TxSettings are the settings under which a worker's statements run. They last for
// one transaction, so they hold behind a pooler and undo what another client
// left on the connection, such as a SET ROLE.
type TxSettings struct {
	Zone string
	// RefusePolicies turns a policy's silent filtering into an error.
	RefusePolicies bool
}

// A queue's statistics are always stale, so the planner is held to the indexes.
// That inflates its costs, which would start the JIT compiler.
const txSettingsSQL = `SELECT set_config('role', NULL, true), set_config('TimeZone', $1, true),
	set_config('row_security', $2, true), set_config('DateStyle', 'ISO', true),
	set_config('statement_timeout', '8s', true), set_config('lock_timeout', '2s', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('max_parallel_workers_per_gather', '0', true)`

// Batch sends the statements that fill queues as one transaction, in one round trip.
func (db *DB) Batch(ctx context.Context, settings TxSettings, fill func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	var batch pgx.Batch
	batch.Queue(txSettingsSQL, cmp.Or(settings.Zone, "UTC"), strconv.FormatBool(!settings.RefusePolicies))
	fill(&batch)
	err := db.pool.SendBatch(ctx, &batch).Close()
	if err != nil {
		if cause := Classify(err).Cause; cause == queue.NoConnection || cause == queue.ReadOnly {
			db.pool.Reset() // After a failover every pooled connection still points at the old primary.
		}
	}
	return err
}

// Collect runs one statement and returns its rows.
func Collect[T any](ctx context.Context, db *DB, settings TxSettings, sql string, args pgx.NamedArgs, scan pgx.RowToFunc[T]) ([]T, error) {
	var out []T
	err := db.Batch(ctx, settings, func(b *pgx.Batch) { QueueRows(b, &out, sql, args, scan) })
	if err != nil {
		return nil, err // Rows that arrived before the commit failed do not count.
	}
	return out, nil
}

func QueueRows[T any](b *pgx.Batch, into *[]T, sql string, args pgx.NamedArgs, scan pgx.RowToFunc[T]) {
	b.Queue(sql, args).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, scan)
		return err
	})
}

// ScanRow runs one statement that returns one row.
func (db *DB) ScanRow(ctx context.Context, settings TxSettings, sql string, args pgx.NamedArgs, into ...any) error {
	return db.Batch(ctx, settings, func(b *pgx.Batch) {
		b.Queue(sql, args).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
	})
}

// Exec runs one statement that returns nothing.
func (db *DB) Exec(ctx context.Context, settings TxSettings, sql string, args pgx.NamedArgs) error {
	return db.Batch(ctx, settings, func(b *pgx.Batch) { b.Queue(sql, args) })
}

// ExecAll runs statements in turn, and stops at the first that fails.
func ExecAll(ctx context.Context, tx pgx.Tx, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
