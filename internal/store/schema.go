package store

import (
	"context"
	"fmt"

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
	err := db.ScanRow(ctx, TxSettings{RefusePolicies: true}, `SELECT coalesce(max(version_id), 0) FROM canaryq.schema_version`, nil, &version)
	switch state := StateOf(err); {
	case state == InsufficientPrivilege:
		return fmt.Errorf("role %[1]s may not use schema canaryq; as its owner, run `canaryq migrate --worker-role %[1]s`: %w", db.Login(), err)
	case err != nil && state != undefinedTable:
		return fmt.Errorf("read the schema's version: %w", err)
	case version != migrations.Latest:
		return &SchemaError{Version: version}
	}
	return nil
}
