package testenv

import (
	"context"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

// A Cluster is a PostgreSQL server that lets every role in without a password.
type Cluster struct {
	server *devstack.Postgres
}

var sharedCluster = sync.OnceValues(func() (*Cluster, error) {
	server, err := devstack.StartPostgres(context.Background(), devstack.PostgresOptions{
		Dir:   filepath.Join(shared.dir, "postgres"),
		Trust: true,
		Settings: map[string]string{
			"fsync":                     "off",
			"full_page_writes":          "off",
			"max_connections":           "500",
			"max_prepared_transactions": "10",
			// With no standby to feed, a new database is not written to the log as well.
			"wal_level":       "minimal",
			"max_wal_senders": "0",
		},
	})
	if err != nil {
		return nil, err
	}
	atExit(server.Crash)
	return &Cluster{server}, nil
})

// NewCluster starts a durable server of the test's own, to stop, crash or copy.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	server, err := devstack.StartPostgres(t.Context(), devstack.PostgresOptions{Dir: t.TempDir(), Trust: true})
	return own(t, server, err)
}

func own(t testing.TB, server *devstack.Postgres, err error) *Cluster {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Crash()) })
	return &Cluster{server}
}

// Address is the server's host and port.
func (c *Cluster) Address() string { return c.server.Address() }

// Crash ends the server with no checkpoint.
func (c *Cluster) Crash(t testing.TB) {
	t.Helper()
	require.NoError(t, c.server.Crash())
}

// Start brings the server back at the same address.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	require.NoError(t, c.server.Start(t.Context()))
}

// Standby starts a hot standby that stays as the server is now.
func (c *Cluster) Standby(t testing.TB) *Cluster {
	t.Helper()
	server, err := c.server.StartCopy(t.Context(), t.TempDir(), true)
	return own(t, server, err)
}

// Clone starts a writable physical copy of the server.
func (c *Cluster) Clone(t testing.TB) *Cluster {
	t.Helper()
	server, err := c.server.StartCopy(t.Context(), t.TempDir(), false)
	return own(t, server, err)
}
