package testenv

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

// A Cluster is a PostgreSQL server that lets every role in without a password.
type Cluster struct {
	server *devstack.Postgres
}

var sharedCluster = sync.OnceValues(func() (*Cluster, error) {
	c, err := startCluster(context.Background(), filepath.Join(shared.dir, "postgres"),
		"--fsync=off", "--full_page_writes=off", "--max_connections=500", "--max_prepared_transactions=10",
		// With no standby to feed, a new database is not written to the log as well.
		"--wal_level=minimal", "--max_wal_senders=0")
	if err == nil {
		atExit(c.crash)
	}
	return c, err
})

func startCluster(ctx context.Context, dir string, settings ...string) (*Cluster, error) {
	server, err := devstack.StartPostgres(ctx, devstack.Server{Dir: dir, Args: settings}, "--auth=trust")
	return &Cluster{server}, err
}

// NewCluster starts a durable server of the test's own, to stop, crash or copy.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	return ownCluster(t, t.TempDir())
}

func ownCluster(t testing.TB, dir string) *Cluster {
	t.Helper()
	c, err := startCluster(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(func() { c.Crash(t) })
	return c
}

func (c *Cluster) crash() error { return c.server.Child.Stop(syscall.SIGQUIT) }

// Address is the server's host and port.
func (c *Cluster) Address() string { return c.server.Address() }

// Crash ends the server with no checkpoint.
func (c *Cluster) Crash(t testing.TB) {
	t.Helper()
	require.NoError(t, c.crash())
}

// Start brings the server back at the same address.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	require.NoError(t, c.server.Start(t.Context()))
}

// Standby starts a hot standby. It receives no WAL, so it stays as the server is now.
func (c *Cluster) Standby(t testing.TB) *Cluster {
	t.Helper()
	dir := c.backup(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data", "standby.signal"), nil, 0o600))
	return ownCluster(t, dir)
}

// Clone starts a writable physical copy of the server.
func (c *Cluster) Clone(t testing.TB) *Cluster {
	t.Helper()
	return ownCluster(t, c.backup(t))
}

// backup returns a new folder with a copy of the server's data.
func (c *Cluster) backup(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	result := RunProgram(t, nil, filepath.Join(c.server.Bin, "pg_basebackup"),
		"-D", filepath.Join(dir, "data"), "--checkpoint=fast", "--no-sync", "-d", c.server.AdminURL("postgres"))
	require.Zero(t, result.Code, result.Stderr)
	return dir
}
