package testenv_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestCopiesHoldTheDataAndGoTheirOwnWay(t *testing.T) {
	t.Parallel()
	primary := testenv.NewCluster(t)
	db := primary.NewDatabase(t)
	db.Exec(t, "CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
	standby := primary.Standby(t).Database(t, db.Name)
	clone := primary.Clone(t).Database(t, db.Name)

	db.Exec(t, "INSERT INTO t VALUES (10)")
	clone.Exec(t, "INSERT INTO t VALUES (100)")

	require.True(t, testenv.Scalar[bool](t, standby, "SELECT pg_is_in_recovery()"))
	require.Equal(t, 1, standby.Count(t, "SELECT sum(n) FROM t"))
	require.Equal(t, 101, clone.Count(t, "SELECT sum(n) FROM t"))
}

func TestPgBouncerLendsOneBackendToTwoClients(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	role := db.Role(t, "Worker")
	url := testenv.PgBouncer(t, db, role)

	var backends [2]int
	for i := range backends {
		conn, err := pgx.Connect(t.Context(), url+"&default_query_exec_mode=exec")
		require.NoError(t, err)
		defer conn.Close(t.Context())
		var user string
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT pg_backend_pid(), current_user").Scan(&backends[i], &user))
		require.Equal(t, role, user)
	}
	require.Equal(t, backends[0], backends[1])
}

func TestTemporalKeepsWorkflowsOverARestart(t *testing.T) {
	t.Parallel()
	server := testenv.NewTemporal(t)
	run, err := server.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: testenv.Name(t)}, "Waits")
	require.NoError(t, err)

	server.Stop(t)
	server.Start(t)

	testenv.Eventually(t, "the workflow takes a signal", func() bool {
		return server.Client.SignalWorkflow(t.Context(), run.GetID(), run.GetRunID(), "hello", nil) == nil
	})
}

func TestChildrenInheritNoSettings(t *testing.T) {
	t.Setenv("CANARYQ_QUEUE", "inherited")
	p := testenv.StartProgram(t, testenv.Env{"CANARYQ_LEASE": "1s"}, "sh", "-c", `echo "$CANARYQ_QUEUE/$CANARYQ_LEASE"; exit 3`)

	require.Equal(t, 3, p.Wait(t))
	require.Equal(t, "/1s\n", p.Output())
}
