package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/canaryq/canaryq/migrations"
)

// A SchemaError means that the canaryq schema is not the one this binary knows.
type SchemaError struct{ Version int }

func (e *SchemaError) Error() string {
	const remedy = "run `canaryq migrate --worker-role ROLE` as a role that may create a schema"
	switch {
	case e.Version == 0:
		return "schema canaryq is not installed in this database: " + remedy
	case e.Version < migrations.Latest:
		return fmt.Sprintf("schema canaryq is at version %d and this binary needs %d: %s", e.Version, migrations.Latest, remedy)
	default:
		return fmt.Sprintf("schema canaryq is at version %d, newer than this binary's %d: upgrade canaryq", e.Version, migrations.Latest)
	}
}

// CheckSchema returns a [SchemaError] unless the schema is the latest.
func (db *DB) CheckSchema(ctx context.Context) error {
	var version int
	err := db.scanRow(ctx, pins{refusePolicies: true}, `SELECT coalesce(max(version_id), 0) FROM canaryq.schema_version`, nil, &version)
	switch state := stateOf(err); {
	case state == insufficientPrivilege:
		return fmt.Errorf("role %[1]s may not use schema canaryq; as its owner, run `canaryq migrate --worker-role %[1]s`: %w", db.Login(), err)
	case err != nil && state != undefinedTable:
		return fmt.Errorf("read the schema's version: %w", err)
	case version != migrations.Latest:
		return &SchemaError{Version: version}
	}
	return nil
}

// Migrate installs or upgrades the schema, restores the canary and makes the
// grants. It may be repeated, and run by several processes at once.
func (db *DB) Migrate(ctx context.Context, roles Roles) error {
	err := db.Tx(ctx, func(tx pgx.Tx) error {
		// A transaction's lock, unlike a session's, holds behind a pooler.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('canaryq migrate'))`); err != nil {
			return err
		}
		grants, err := grantsFor(ctx, tx, roles)
		if err != nil {
			return err
		}
		if err := db.applyMigrations(ctx); err != nil {
			return err
		}
		if err := restoreProofs(ctx, tx); err != nil {
			return err
		}
		return execAll(ctx, tx, grants...)
	})
	if stateOf(err) == insufficientPrivilege {
		return fmt.Errorf("role %s may not migrate; use the schema's owner, or a role with CREATE on the database: %w", db.Login(), err)
	}
	return err
}

func (db *DB) applyMigrations(ctx context.Context) error {
	conns := stdlib.OpenDB(*db.pool.Config().ConnConfig)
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
		return &SchemaError{Version: int(version)}
	}
	_, err = provider.Up(ctx)
	return err
}

// restoreProofs puts back the census and the canary, if they are gone.
func restoreProofs(ctx context.Context, tx pgx.Tx) error {
	var hasCensus bool
	if err := tx.QueryRow(ctx, `SELECT to_regprocedure($1) IS NOT NULL`, ownCensus.signature()).Scan(&hasCensus); err != nil {
		return err
	}
	if !hasCensus {
		if err := ownCensus.create(ctx, tx); err != nil {
			return err
		}
	}
	// Under FORCE, policies would hide the canary from its owner too.
	var forced bool
	err := tx.QueryRow(ctx, `SELECT row_security_active('canaryq.jobs')`).Scan(&forced)
	if err != nil {
		return err
	}
	const restore = `INSERT INTO canaryq.jobs (id, state, queue, kind, run_at)
		VALUES (0, 'canary', '', 'canary', 'infinity') ON CONFLICT (id) DO NOTHING`
	if forced {
		return execAll(ctx, tx, `ALTER TABLE canaryq.jobs NO FORCE ROW LEVEL SECURITY`, restore,
			`ALTER TABLE canaryq.jobs FORCE ROW LEVEL SECURITY`)
	}
	return execAll(ctx, tx, restore)
}

func execAll(ctx context.Context, tx pgx.Tx, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
