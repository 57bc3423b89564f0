package testenv

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/canaryq/canaryq/internal/devstack"
)

// A TemporalServer is a dev server and a client of its namespace "default".
type TemporalServer struct {
	Address string
	Client  client.Client

	server *devstack.Temporal
}

// The defaults throttle a namespace that some 30 tests use at once.
var raisedLimits = map[string]string{
	"frontend.rps":                     "100000",
	"frontend.namespaceRPS":            "100000",
	"frontend.namespaceRPS.visibility": "10000",
	"frontend.namespaceCount":          "100000",
	"frontend.persistenceMaxQPS":       "100000",
	"history.rps":                      "100000",
	"history.persistenceMaxQPS":        "100000",
	"matching.rps":                     "100000",
	"matching.persistenceMaxQPS":       "100000",
}

var sharedTemporal = sync.OnceValues(func() (*TemporalServer, error) {
	var args []string
	for name, value := range raisedLimits {
		args = append(args, "--dynamic-config-value", name+"="+value)
	}
	s, err := startTemporal(filepath.Join(shared.dir, "temporal"), args...)
	if err == nil {
		atExit(s.close)
	}
	return s, err
})

// Temporal returns the shared server. Keep to queues from Name on it.
func Temporal(t testing.TB) *TemporalServer {
	t.Helper()
	return use(t, sharedTemporal)
}

// NewTemporal starts a server of the test's own, which keeps its workflows
// from Stop to Start.
func NewTemporal(t testing.TB) *TemporalServer {
	t.Helper()
	s, err := startTemporal(t.TempDir(), "--db-filename", "temporal.db")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.close()) })
	return s
}

func startTemporal(dir string, args ...string) (*TemporalServer, error) {
	server, err := devstack.StartTemporal(context.Background(), devstack.Server{Dir: dir, Args: append(args, "--headless")})
	if err != nil {
		return nil, err
	}
	c, err := client.Dial(client.Options{
		HostPort: server.Address(),
		Logger:   log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	if err != nil {
		return nil, errors.Join(err, server.Stop())
	}
	return &TemporalServer{Address: server.Address(), Client: c, server: server}, nil
}

// Stop kills the server.
func (s *TemporalServer) Stop(t testing.TB) {
	t.Helper()
	require.NoError(t, s.server.Stop())
}

// Wipe makes a stopped server lose all of its workflows.
func (s *TemporalServer) Wipe(t testing.TB) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(s.server.Dir, "temporal.db*"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		require.NoError(t, os.Remove(file))
	}
}

// Start brings the server back at the same address.
func (s *TemporalServer) Start(t testing.TB) {
	t.Helper()
	require.NoError(t, s.server.Start(t.Context()))
}

func (s *TemporalServer) close() error {
	s.Client.Close()
	return s.server.Stop()
}

// Running reports whether the server is up, so that its histories can be searched.
func (s *TemporalServer) Running() bool {
	select {
	case <-s.server.Child.Exited:
		return false
	default:
		return true
	}
}
