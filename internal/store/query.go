package store

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
)

// Query runs a statement that only reads, in a transaction that ends with its
// rows. As in pgx, the rows also report an error.
func (db *DB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	conn, release, err := db.acquire(ctx)
	if err != nil {
		return noRows{err: err}, err
	}
	tx, err := conn.BeginTx(ctx, readOnly)
	if err != nil {
		release()
		return noRows{err: err}, err
	}
	end := sync.OnceFunc(func() {
		_ = tx.Rollback(ctx)
		release()
	})
	rows, err := tx.Query(ctx, sql, args...)
	if err != nil {
		end()
		return rows, err
	}
	return rowsInTx{rows, end}, nil
}

// QueryRow is [DB.Query] for one row. With it, package jobs can get and wait for jobs.
func (db *DB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return scanFunc(func(into ...any) error {
		return db.ReadOnly(ctx, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql, args...).Scan(into...) })
	})
}

type scanFunc func(into ...any) error

func (f scanFunc) Scan(into ...any) error { return f(into...) }

type rowsInTx struct {
	pgx.Rows

	end func()
}

func (r rowsInTx) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.end()
	}
	return more
}

func (r rowsInTx) Close() {
	r.Rows.Close()
	r.end()
}

type noRows struct {
	pgx.Rows

	err error
}

func (noRows) Next() bool   { return false }
func (noRows) Close()       {}
func (r noRows) Err() error { return r.err }
