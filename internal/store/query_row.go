package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// QueryRow is [DB.Query] for one row. With it, package jobs can get and wait for jobs.
func (db *DB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return scanFunc(func(into ...any) error {
		rows, _ := db.Query(ctx, sql, args...)
		_, err := pgx.CollectOneRow(rows, func(row pgx.CollectableRow) (struct{}, error) { return struct{}{}, row.Scan(into...) })
		return err
	})
}

type scanFunc func(into ...any) error

func (f scanFunc) Scan(into ...any) error { return f(into...) }
