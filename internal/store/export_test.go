package store

import "context"

// LeaveBehind runs sql outside any transaction, as another client of a pooler might.
func (db *DB) LeaveBehind(ctx context.Context, sql string) error {
	_, err := db.pool.Exec(ctx, sql)
	return err
}
