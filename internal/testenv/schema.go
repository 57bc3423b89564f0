package testenv

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
)

const migratedTemplate = "migrated"

// clusterWithTemplate migrates once, as copying a database costs less than migrating it.
var clusterWithTemplate = sync.OnceValues(func() (*Cluster, error) {
	ctx := context.Background()
	c, err := sharedCluster()
	if err != nil {
		return nil, err
	}
	if err := c.createDatabase(ctx, migratedTemplate, "template1"); err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, c.server.AdminURL(migratedTemplate))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return c, Migrate(ctx, db, admin.Roles{})
})

// Migrate is [admin.Migrate] for a test that has no use for the notes.
func Migrate(ctx context.Context, db *store.DB, roles admin.Roles) error {
	_, err := admin.Migrate(ctx, db, roles)
	return err
}

// NewMigrated creates a database that has canaryq's schema, on the shared
// server. No role has rights in it until [admin.Migrate] names one.
func NewMigrated(t testing.TB) *Database {
	t.Helper()
	return use(t, clusterWithTemplate).copyDatabase(t, migratedTemplate)
}

// Open connects as canaryq does, until the test ends.
func Open(t testing.TB, url string) *store.DB {
	t.Helper()
	db, err := store.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	return db
}
