package store

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/migrations"
)

// WrongSchema is the error for a canaryq schema of a version that this binary does not know.
func WrongSchema(version int) error {
	const remedy = "run `canaryq migrate --worker-role ROLE` as a role that may create a schema"
	switch {
	case version == 0:
		return Unfit("schema canaryq is not installed in this database: %s", remedy)
	case version < migrations.Latest:
		return Unfit("schema canaryq is at version %d and this binary needs %d: %s", version, migrations.Latest, remedy)
	default:
		return Unfit("schema canaryq is at version %d, which this binary's %d is too old for: upgrade canaryq", version, migrations.Latest)
	}
}

// CheckSchema returns [WrongSchema] unless the schema is this binary's, or a
// newer one that declares itself compatible.
func (db *DB) CheckSchema(ctx context.Context) error {
	var version int
	err := db.Unfiltered(`SELECT coalesce(max(version_id), 0) FROM canaryq.schema_version`, nil).ScanRow(ctx, &version)
	usable := version == migrations.Latest
	if err == nil && version > migrations.Latest {
		err = db.Unfiltered(`SELECT EXISTS (
			SELECT FROM canaryq.compatibility WHERE version = @installed AND oldest_binary <= @ours)`,
			Args{"installed": version, "ours": migrations.Latest}).ScanRow(ctx, &usable)
	}
	state := StateOf(err)
	switch {
	case state == InsufficientPrivilege && db.versionIsHidden(ctx):
		return nil // A worker must start, to report that it is blind. Its checks read the version too.
	case state == InsufficientPrivilege:
		return fmt.Errorf("role %s may not use schema canaryq; as its owner, run `canaryq migrate --worker-role %s` or, "+
			"if it is only to enqueue and follow jobs, `--producer-role %[2]s`: %w", db.Role(), text.Shell(db.Role()), err)
	case err != nil && state != undefinedTable:
		return fmt.Errorf("read the schema's version: %w", err)
	case !usable:
		return WrongSchema(version)
	}
	return nil
}

func (db *DB) versionIsHidden(ctx context.Context) (hidden bool) {
	err := db.SQL(`SELECT has_table_privilege('canaryq.schema_version', 'SELECT')
		AND row_security_active('canaryq.schema_version')`, nil).ScanRow(ctx, &hidden)
	return err == nil && hidden
}
