package testenv

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

// A Database belongs to one test.
type Database struct {
	Name     string
	AdminURL string
	Admin    *pgxpool.Pool // Connected as the superuser.

	cluster *Cluster
}

// NewDatabase creates an empty database on the shared server.
func NewDatabase(t testing.TB) *Database {
	t.Helper()
	return use(t, sharedCluster).NewDatabase(t)
}

// NewDatabase creates an empty database on this server.
func (c *Cluster) NewDatabase(t testing.TB) *Database {
	t.Helper()
	return c.copyDatabase(t, "template1")
}

func (c *Cluster) copyDatabase(t testing.TB, template string) *Database {
	t.Helper()
	name := Name(t)
	require.NoError(t, c.createDatabase(t.Context(), name, template))
	return c.Database(t, name)
}

// Copy returns a physical copy of the database, as a replica would have it. It ends every session on the original.
func (db *Database) Copy(t testing.TB) *Database {
	t.Helper()
	db.Admin.Reset()
	db.cluster.Database(t, "postgres").Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1`, db.Name)
	return db.cluster.copyDatabase(t, db.Name)
}

func (c *Cluster) createDatabase(ctx context.Context, name, template string) error {
	conn, err := pgx.Connect(ctx, c.server.AdminURL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, "CREATE DATABASE "+name+" TEMPLATE "+template)
	return err
}

// Database opens a database that exists, as on a standby or a clone.
func (c *Cluster) Database(t testing.TB, name string) *Database {
	t.Helper()
	db := &Database{Name: name, AdminURL: c.server.URL(devstack.Superuser, Secret, name), cluster: c}
	db.Admin = db.Pool(t, devstack.Superuser)
	return db
}

// Role creates a role that can log in, and returns its unique name.
func (db *Database) Role(t testing.TB, base string) string {
	t.Helper()
	role := unique(base)
	db.Exec(t, "CREATE ROLE "+role+" LOGIN")
	return role
}

// URL connects to the database as role, with a password that must not get out.
func (db *Database) URL(role string) string { return db.cluster.server.URL(role, Secret, db.Name) }

// Pool connects as role until the test ends.
func (db *Database) Pool(t testing.TB, role string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), db.URL(role)+"&pool_max_conns=10")
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// Exec runs sql as the superuser. With no args it may hold many statements.
func (db *Database) Exec(t testing.TB, sql string, args ...any) {
	t.Helper()
	// Not the test's context, which has ended by the time cleanups run.
	_, err := db.Admin.Exec(context.Background(), sql, args...)
	require.NoError(t, err, sql)
}

// Count returns the one integer that sql selects as the superuser.
func (db *Database) Count(t testing.TB, sql string, args ...any) int {
	t.Helper()
	return Scalar[int](t, db, sql, args...)
}

// Scalar returns the one value that sql selects as the superuser.
func Scalar[T any](t testing.TB, db *Database, sql string, args ...any) T {
	t.Helper()
	var value T
	require.NoError(t, db.Admin.QueryRow(context.Background(), sql, args...).Scan(&value), sql)
	return value
}
