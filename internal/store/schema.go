package store

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/text"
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
		return fmt.Sprintf("schema canaryq is at version %d, which this binary's %d is too old for: upgrade canaryq",
			e.Version, migrations.Latest)
	}
}

// A MappingError means that a newer binary stored the mapping. To ignore what
// this one does not understand could run rows early, or write the wrong ones.
type MappingError struct {
	Queue   string
	Version int
}

func (e *MappingError) Error() string {
	return fmt.Sprintf("the mapping of queue %s is of version %d, newer than this binary's %d: upgrade canaryq",
		e.Queue, e.Version, mapping.Version)
}

// CheckSchema returns a [SchemaError] unless the schema is this binary's, or a
// newer one that declares itself compatible.
func (db *DB) CheckSchema(ctx context.Context) error {
	var version int
	settings := TxSettings{RefusePolicies: true}
	err := db.ScanRow(ctx, settings, `SELECT coalesce(max(version_id), 0) FROM canaryq.schema_version`, nil, &version)
	usable := version == migrations.Latest
	if err == nil && version > migrations.Latest {
		err = db.ScanRow(ctx, settings, `SELECT EXISTS (
			SELECT FROM canaryq.compatibility WHERE version = @installed AND oldest_binary <= @ours)`,
			Args{"installed": version, "ours": migrations.Latest}, &usable)
	}
	state := StateOf(err)
	switch {
	case state == InsufficientPrivilege && db.versionIsHidden(ctx):
		return nil // A worker must start, to report that it is blind. Its checks read the version too.
	case state == InsufficientPrivilege:
		return fmt.Errorf("role %s may not use schema canaryq; as its owner, run `canaryq migrate --worker-role %s`: %w",
			db.Role(), text.Shell(db.Role()), err)
	case err != nil && state != undefinedTable:
		return fmt.Errorf("read the schema's version: %w", err)
	case !usable:
		return &SchemaError{Version: version}
	}
	return nil
}

func (db *DB) versionIsHidden(ctx context.Context) (hidden bool) {
	err := db.ScanRow(ctx, TxSettings{}, `SELECT has_table_privilege('canaryq.schema_version', 'SELECT')
		AND row_security_active('canaryq.schema_version')`, nil, &hidden)
	return err == nil && hidden
}
