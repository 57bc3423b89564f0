package store

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// LeaveBehind runs sql outside any transaction, as another client of a pooler might.
func (db *DB) LeaveBehind(ctx context.Context, sql string) error {
	_, err := db.pool.Exec(ctx, sql)
	return err
}

// Trace shows every statement to tracer, with its arguments still named.
func (db *DB) Trace(ctx context.Context, tracer pgx.QueryTracer) (err error) {
	config := db.pool.Config()
	config.ConnConfig.Tracer = tracer
	config.BeforeConnect = nil // It would put its own tracer there.
	db.plans.lost.Store(true)
	db.pool.Close()
	db.pool, err = pgxpool.NewWithConfig(ctx, config)
	return err
}
