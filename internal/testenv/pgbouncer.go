package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
)

const pgbouncerConfig = `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = trust
auth_file = %s
pool_mode = transaction
max_client_conn = 500
log_connections = 0
log_disconnections = 0
`

// PgBouncer puts a pooler in transaction mode before db, and returns the URL
// that connects through it as role.
func PgBouncer(t testing.TB, db *Database, role string) string {
	t.Helper()
	address := FreeAddress(t)
	_, serverPort, _ := net.SplitHostPort(db.cluster.Address())
	_, port, _ := net.SplitHostPort(address)

	// Not t.TempDir, whose parent is closed to the user that PgBouncer runs as.
	dir, err := os.MkdirTemp("", "canaryq-pgbouncer-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	users, config := filepath.Join(dir, "users"), filepath.Join(dir, "pgbouncer.ini")
	require.NoError(t, os.WriteFile(users, fmt.Appendf(nil, "%q \"\"\n", role), 0o600))
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, pgbouncerConfig, serverPort, port, users), 0o600))
	for _, path := range []string{dir, users, config} {
		require.NoError(t, os.Chmod(path, 0o755))
	}

	program, err := filepath.EvalSymlinks(Program(t, "pgbouncer"))
	require.NoError(t, err)
	cmd := exec.Command(program, config)
	require.NoError(t, devstack.Unprivileged(cmd))
	start(t, cmd)

	url := strings.Replace(db.URL(role), db.cluster.Address(), address, 1)
	Eventually(t, "PgBouncer accepts connections", func() bool {
		conn, err := pgconn.Connect(t.Context(), url)
		return err == nil && conn.Close(t.Context()) == nil
	})
	return url
}
