package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// As returns a DB whose batches only read, with another role's rights, to learn
// what that role sees. It is nil if this role may not act as that one.
func (db *DB) As(ctx context.Context, role string) (*DB, error) {
	if role == db.Role() {
		return db, nil
	}
	var mayAct bool
	err := db.ReadOnly(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT coalesce((SELECT pg_has_role(oid, 'USAGE') FROM pg_roles WHERE rolname = $1), false)
			AND has_database_privilege(current_database(), 'TEMPORARY') AND NOT pg_is_in_recovery()`, role).Scan(&mayAct)
	})
	if err != nil || !mayAct {
		return nil, err
	}
	acting := *db
	acting.as = role
	return &acting, nil
}
