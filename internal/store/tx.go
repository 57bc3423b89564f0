package store

import (
	"cmp"
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/canaryq/canaryq/queue"
)

// TxSettings are the settings under which a worker's statements run. They last for
// one transaction, so they hold behind a pooler and undo what another client
// left on the connection, such as a SET ROLE.
type TxSettings struct {
	Zone string
	// RefusePolicies turns a policy's silent filtering into an error.
	RefusePolicies bool
	// KeepPlans prepares the statements, where the connection allows that.
	KeepPlans bool
}

// Claims and unique keys rely on each statement seeing what others have committed.
const beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED`

// defaultsSQL undoes the defaults of a role or a database that change what SQL
// means, or how values are printed.
const defaultsSQL = `SELECT set_config('role', NULL, true), set_config('DateStyle', 'ISO', true),
	set_config('IntervalStyle', 'postgres', true), set_config('extra_float_digits', '1', true),
	set_config('bytea_output', 'hex', true), set_config('array_nulls', 'on', true),
	set_config('standard_conforming_strings', 'on', true), set_config('quote_all_identifiers', 'off', true),
	set_config('jit', 'off', true)`

const untimedSQL = `SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
	SET LOCAL TimeZone = 'UTC'; SET LOCAL row_security = on; SET LOCAL transform_null_equals = off; ` + defaultsSQL

// A queue's statistics are always stale, so the planner is held to the indexes.
const txSettingsSQL = defaultsSQL + `, set_config('TimeZone', $1, true), set_config('row_security', $2, true),
	set_config('statement_timeout', '8s', true), set_config('lock_timeout', '2s', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('max_parallel_workers_per_gather', '0', true),
	set_config('plan_cache_mode', $3, true)`

// Batch sends the statements that fill queues as one transaction, in one round trip.
func (db *DB) Batch(ctx context.Context, settings TxSettings, fill func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	args := []any{cmp.Or(settings.Zone, "UTC"), strconv.FormatBool(!settings.RefusePolicies), "auto"}
	if settings.KeepPlans {
		args[2] = "force_generic_plan"
	}
	var batch pgx.Batch
	if db.as != "" {
		fill(&batch)
		return db.Tx(ctx, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, txSettingsSQL, args...); err != nil {
				return err
			}
			return ReadAs(ctx, tx, db.as, &batch)
		})
	}
	batch.Queue(beginSQL)
	batch.Queue(txSettingsSQL, args...)
	fill(&batch)
	batch.Queue("COMMIT")
	err := db.withConn(ctx, func(conn *pgxpool.Conn) (err error) {
		if settings.KeepPlans {
			err = db.prepare(ctx, conn.Conn(), &batch)
		}
		if err == nil {
			err = conn.SendBatch(ctx, &batch).Close()
		}
		if conn.Conn().PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, "ROLLBACK") // If this fails too, the pool discards the connection.
		}
		return err
	})
	if lostPlan(err, settings) && !db.plans.lost.Swap(true) {
		db.pool.Reset()
		return db.Batch(ctx, settings, fill)
	}
	if err != nil {
		cause := Classify(err).Cause
		if cause == queue.NoConnection || cause == queue.ReadOnly {
			db.pool.Reset() // After a failover every pooled connection still points at the old primary.
		}
	}
	return err
}

// Collect runs one statement and returns its rows.
func Collect[T any](ctx context.Context, db *DB, settings TxSettings, sql string, args Args, scan pgx.RowToFunc[T]) ([]T, error) {
	var out []T
	err := db.Batch(ctx, settings, func(b *pgx.Batch) { QueueRows(b, &out, sql, args, scan) })
	if err != nil {
		return nil, err // Rows that arrived before the commit failed do not count.
	}
	return out, nil
}

func QueueRows[T any](b *pgx.Batch, into *[]T, sql string, args Args, scan pgx.RowToFunc[T]) {
	b.Queue(sql, args).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, scan)
		return err
	})
}

// ScanRow runs one statement that returns one row.
func (db *DB) ScanRow(ctx context.Context, settings TxSettings, sql string, args Args, into ...any) error {
	return db.Batch(ctx, settings, func(b *pgx.Batch) {
		b.Queue(sql, args).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
	})
}

// Exec runs one statement that returns nothing.
func (db *DB) Exec(ctx context.Context, settings TxSettings, sql string, args Args) error {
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
