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

// A Statement is ready to run, in a transaction of its own or as part of a batch.
type Statement struct {
	SQL      string
	Args     Args
	Settings TxSettings
	db       *DB
}

// SQL returns a statement that is no table's template.
func (db *DB) SQL(sql string, args Args) Statement { return Statement{sql, args, TxSettings{}, db} }

// Unfiltered is [DB.SQL] for the tables on which a policy is an error, as it would lose a row without a word.
func (db *DB) Unfiltered(sql string, args Args) Statement {
	return Statement{sql, args, TxSettings{RefusePolicies: true}, db}
}

func (s Statement) Exec(ctx context.Context) error {
	return s.db.Batch(ctx, s.Settings, func(b *pgx.Batch) { b.Queue(s.SQL, s.Args) })
}

func (s Statement) ScanRow(ctx context.Context, into ...any) error {
	return s.db.Batch(ctx, s.Settings, func(b *pgx.Batch) { s.QueueRow(b, into...) })
}

// Any reports whether the statement returns a row.
func (s Statement) Any(ctx context.Context) (bool, error) {
	rows, err := Rows(ctx, s, pgx.RowTo[bool])
	return len(rows) > 0, err
}

// QueueRow adds the statement to a batch, and scans its one row.
func (s Statement) QueueRow(b *pgx.Batch, into ...any) {
	b.Queue(s.SQL, s.Args).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
}

// QueueEach adds the statement to a batch, and calls each once it has scanned a row.
func (s Statement) QueueEach(b *pgx.Batch, into []any, each func() error) {
	b.Queue(s.SQL, s.Args).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, into, each)
		return err
	})
}

// Each is [Statement.QueueEach] in a batch of its own.
func (s Statement) Each(ctx context.Context, into []any, each func() error) error {
	return s.db.Batch(ctx, s.Settings, func(b *pgx.Batch) { s.QueueEach(b, into, each) })
}

// Rows runs a statement and returns its rows.
func Rows[T any](ctx context.Context, s Statement, scan pgx.RowToFunc[T]) ([]T, error) {
	var out []T
	err := s.db.Batch(ctx, s.Settings, func(b *pgx.Batch) { QueueRows(b, &out, s.SQL, s.Args, scan) })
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

// ExecAll runs statements in turn, and stops at the first that fails.
func ExecAll(ctx context.Context, tx pgx.Tx, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
