package devstack_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/devstack"
	"github.com/canaryq/canaryq/internal/testenv"
)

// With this set, the test binary is a program that starts both servers there.
const stackDirVariable = "DEVSTACK_TEST_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(stackDirVariable); dir != "" {
		fmt.Println(runStack(dir))
		os.Exit(1)
	}
	testenv.Main(m)
}

func runStack(dir string) error {
	postgres, err := devstack.StartPostgres(context.Background(), devstack.Server{Dir: filepath.Join(dir, "postgres")})
	if err != nil {
		return err
	}
	temporal, err := devstack.StartTemporal(context.Background(), devstack.Server{Dir: dir, Args: []string{"--headless"}})
	if err != nil {
		return err
	}
	fmt.Println(postgres.Address(), temporal.Address())
	<-temporal.Child.Exited
	return nil
}

func startPostgres(t *testing.T, options devstack.Server) *devstack.Postgres {
	t.Helper()
	server, err := devstack.StartPostgres(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	return server
}

func query(t *testing.T, server *devstack.Postgres, sql string) (value string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), server.AdminURL("postgres"))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	require.NoError(t, err)
	return string(results[len(results)-1].Rows[0][0])
}

func busyPort(t *testing.T) *net.TCPAddr {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().(*net.TCPAddr)
}

func TestPostgresKeepsItsDataUnderAClosedFolder(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "my home")
	require.NoError(t, os.Mkdir(home, 0o700))
	options := devstack.Server{Dir: filepath.Join(home, "postgres")}

	first := startPostgres(t, options)
	query(t, first, "CREATE TABLE kept AS SELECT 'yes' AS answer; TABLE kept")
	require.NoError(t, first.Child.Stop(syscall.SIGQUIT))
	require.NoError(t, first.Start(t.Context()))
	assert.Equal(t, "yes", query(t, first, "TABLE kept"))

	_, err := devstack.StartPostgres(t.Context(), options)
	require.ErrorContains(t, err, "another PostgreSQL is running in "+options.Dir)

	require.NoError(t, first.Stop())
	assert.Equal(t, "yes", query(t, startPostgres(t, options), "TABLE kept"))
}

func TestPostgresIsPrivateAndAvoidsABusyPort(t *testing.T) {
	t.Parallel()
	busy := busyPort(t)
	server := startPostgres(t, devstack.Server{
		Dir: t.TempDir(), Port: busy.Port, Args: []string{"-c", "work_mem=7MB"},
	})

	assert.NotEqual(t, busy.String(), server.Address())
	assert.Equal(t, "127.0.0.1", query(t, server, "SHOW listen_addresses"))
	assert.Equal(t, "7MB", query(t, server, "SHOW work_mem"))
	_, err := pgx.Connect(t.Context(), server.URL(devstack.Superuser, "guess", "postgres"))
	assert.ErrorContains(t, err, "password authentication failed")
}

func TestPostgresSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	_, err := devstack.StartPostgres(t.Context(), devstack.Server{
		Dir: t.TempDir(), Args: []string{"-c", "no_such_setting=1"},
	})
	require.ErrorContains(t, err, `unrecognized configuration parameter "no_such_setting"`)
	assert.NotContains(t, err.Error(), "\n")
}

func TestPostgresRefusesDataOfAnotherVersion(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data", "PG_VERSION"), []byte("8.4\n"), 0o600))

	_, err := devstack.StartPostgres(t.Context(), devstack.Server{Dir: dir})
	require.ErrorContains(t, err, "needs PostgreSQL 8.4")
}

func TestNamedPostgresFolderIsTheOnlyOneTried(t *testing.T) {
	t.Setenv(devstack.PostgresBinVariable, t.TempDir())
	_, err := devstack.StartPostgres(t.Context(), devstack.Server{Dir: t.TempDir()})
	require.ErrorContains(t, err, "holds no initdb")
}

func TestTemporalServesItsUIDespiteBusyPorts(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "temporal")
	uiPort, err := devstack.FreePort(busyPort(t).Port)
	require.NoError(t, err)
	server, err := devstack.StartTemporal(t.Context(), devstack.Server{
		Dir: t.TempDir(), Port: busyPort(t).Port, Args: []string{"--ui-port", fmt.Sprint(uiPort)},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })

	testenv.Eventually(t, "the UI lists the default namespace", func() bool {
		response, err := http.Get("http://" + devstack.Address(uiPort) + "/api/v1/namespaces")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), `"default"`)
	})
}

func TestServersEndWithAKilledParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a child that its parent died")
	}
	t.Parallel()
	testenv.Program(t, "temporal")
	parent := testenv.StartProgram(t, testenv.Env{stackDirVariable: t.TempDir()}, os.Args[0])
	testenv.Eventually(t, "the servers start", func() bool { return strings.HasSuffix(parent.Output(), "\n") })
	addresses := strings.Fields(parent.Output())
	require.Len(t, addresses, 2)
	require.True(t, listening(addresses[0]) && listening(addresses[1]))

	parent.Signal(syscall.SIGKILL)

	testenv.Eventually(t, "the servers end", func() bool { return !listening(addresses[0]) && !listening(addresses[1]) })
}

func listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

func TestAMissingTemporalIsAnErrorThatSaysWhatToDo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Chdir(t.TempDir()) // Away from the checkout's own tools.
	_, err := devstack.StartTemporal(t.Context(), devstack.Server{Dir: t.TempDir()})
	require.ErrorContains(t, err, "temporal is not installed: run `make tools`, or put it on PATH")
}
