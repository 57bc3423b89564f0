package worker

import (
	"context"
	"log/slog"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
)

// Roles are who [Migrate] grants to. The role that owns the schema needs no grant.
type Roles struct {
	Workers []string
	// Producers may enqueue and cancel jobs and read their results, but no payload.
	Producers []string
}

// Migrate is `canaryq migrate`: it installs or upgrades the schema, as a role that
// may create one. It may be repeated, and run by several processes at once.
// What the command would print of an upgrade goes to the default [log/slog] logger.
func Migrate(ctx context.Context, databaseURL string, roles Roles) error {
	db, err := store.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	notes, err := admin.Migrate(ctx, db, admin.Roles(roles))
	for _, note := range notes {
		slog.WarnContext(ctx, note)
	}
	return err
}
