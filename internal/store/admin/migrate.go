// Package admin holds the SQL of operators' commands: migrating, adopting, and
// inspecting and repairing jobs.
package admin

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/migrations"
)

// Migrate installs or upgrades the schema, regenerates each census, restores the
// canary and makes the grants. It may be repeated, and run by several processes at once.
func Migrate(ctx context.Context, db *store.DB, roles Roles) error {
	err := db.Tx(ctx, func(tx pgx.Tx) error {
		// A transaction's lock, unlike a session's, holds behind a pooler.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('canaryq migrate'))`); err != nil {
			return err
		}
		roles, err := rolesOf(ctx, tx, roles)
		if err != nil {
			return err
		}
		if err := applyMigrations(ctx, db); err != nil {
			return err
		}
		if err := regenerateCensuses(ctx, tx); err != nil {
			return err
		}
		if err := restoreCanary(ctx, tx); err != nil {
			return err
		}
		return store.ExecAll(ctx, tx, roles.grants()...)
	})
	if store.StateOf(err) == store.InsufficientPrivilege {
		return fmt.Errorf("role %s may not migrate; use the schema's owner, or a role with CREATE on the database: %w", db.Login(), err)
	}
	return err
}

func applyMigrations(ctx context.Context, db *store.DB) error {
	conns := stdlib.OpenDB(*db.ConnConfig())
	defer conns.Close()
	if _, err := conns.ExecContext(ctx, `CREATE SCHEMA IF NOT EXISTS canaryq`); err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, conns, migrations.Files,
		goose.WithTableName("canaryq.schema_version"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	version, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if version > migrations.Latest {
		return &store.SchemaError{Version: int(version)}
	}
	_, err = provider.Up(ctx)
	return err
}

// regenerateCensuses brings each census up to this binary's definition.
func regenerateCensuses(ctx context.Context, tx pgx.Tx) error {
	if err := own.Census.Regenerate(ctx, tx); err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, `SELECT queue, revision, worker_role, mapping FROM canaryq.mappings ORDER BY queue`)
	adoptions, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		Queue      string
		Revision   int64
		WorkerRole string
		Mapping    mapping.Mapping
	}])
	for _, a := range adoptions {
		if err := adopted.New(nil, a.Queue, a.Revision, a.Mapping).Census().Regenerate(ctx, tx, a.WorkerRole); err != nil {
			return fmt.Errorf("regenerate the census of queue %s: %w", a.Queue, err)
		}
	}
	return err
}

// restoreCanary puts the canary back, if it is gone.
func restoreCanary(ctx context.Context, tx pgx.Tx) error {
	// Under FORCE, policies would hide the canary from its owner too.
	var forced bool
	err := tx.QueryRow(ctx, `SELECT row_security_active('canaryq.jobs')`).Scan(&forced)
	if err != nil {
		return err
	}
	const restore = `INSERT INTO canaryq.jobs (id, state, queue, kind, run_at)
		VALUES (0, 'canary', '', 'canary', 'infinity') ON CONFLICT (id) DO NOTHING`
	if forced {
		return store.ExecAll(ctx, tx, `ALTER TABLE canaryq.jobs NO FORCE ROW LEVEL SECURITY`, restore,
			`ALTER TABLE canaryq.jobs FORCE ROW LEVEL SECURITY`)
	}
	return store.ExecAll(ctx, tx, restore)
}
