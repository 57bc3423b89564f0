package store_test

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// refusingPooler answers each login as PgBouncer does a wrong password, and counts them.
func refusingPooler(t *testing.T) (address string, logins *atomic.Int32) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	logins = new(atomic.Int32)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			backend := pgproto3.NewBackend(conn, conn)
			if _, err := backend.ReceiveStartupMessage(); err == nil {
				logins.Add(1)
				backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "08P01", Message: "password authentication failed"})
				_ = backend.Flush()
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String(), logins
}

func TestARefusedLoginIsTriedOnceForAllWhoNeedAConnection(t *testing.T) {
	t.Parallel()
	address, logins := refusingPooler(t)
	// A pooler's name often has several addresses, and each would refuse.
	url := "postgres://worker:old@" + address + "," + address + "/app?sslmode=disable"
	pools := []*store.DB{testenv.Open(t, url), testenv.Open(t, url)}
	listener, err := pools[0].Listener("")
	require.NoError(t, err)

	var callers sync.WaitGroup
	for i := range 40 {
		callers.Go(func() {
			err := pools[i%2].SQL(`SELECT`, nil).Exec(t.Context())
			assert.Equal(t, queue.LoginRefused, store.Classify(err).Cause, err)
		})
	}
	ctx, stop := context.WithCancel(t.Context())
	listener.Run(ctx, func(string) {}, func(store.Reception, error) { stop() })
	callers.Wait()
	assert.EqualValues(t, 1, logins.Load())
}

func TestALoginThatIsAllowedAgainIsSoonMade(t *testing.T) {
	t.Parallel()
	database := testenv.NewDatabase(t)
	role := database.Role(t, "worker")
	database.Exec(t, `ALTER ROLE `+role+` NOLOGIN`)
	db := testenv.Open(t, database.URL(role))
	require.ErrorContains(t, db.Ping(t.Context()), "may not log in")
	database.Exec(t, `ALTER ROLE `+role+` LOGIN`)
	testenv.Eventually(t, "it logs in", func() bool { return db.Ping(t.Context()) == nil })
}

func TestAWrongDirectURLIsBlamedOnlyWhileThePoolWorks(t *testing.T) {
	t.Parallel()
	database := testenv.NewDatabase(t)
	url := database.URL(database.Role(t, "worker"))
	address, logins := refusingPooler(t)
	listenOnce := func(db *store.DB) *store.Listener {
		listener, err := db.Listener("postgres://worker:old@" + address + "/app?sslmode=disable")
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		listener.Run(ctx, func(string) {}, func(store.Reception, error) { stop() })
		return listener
	}

	db := testenv.Open(t, url)
	failure := listenOnce(db).Failure()
	require.NotNil(t, failure)
	assert.Equal(t, queue.LoginRefused, failure.Cause)
	assert.EqualValues(t, 1, logins.Load())
	assert.NoError(t, testenv.Open(t, url).Ping(t.Context()), "the direct URL's rest holds up no other login")

	assert.Nil(t, listenOnce(testenv.Open(t, strings.Replace(url, database.Name, "gone", 1))).Failure())
}

func TestAURLThatBelievesAnyServerIsKnown(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]bool{
		"db.invalid/app": true, "db.invalid/app?sslmode=allow": true, "db.invalid/app?sslmode=require": true, "localhost,db.invalid/app": true,
		"db.invalid/app?sslmode=verify-full": false, "db.invalid/app?sslmode=verify-ca": false, "db.invalid/app?sslmode=disable": false,
		"localhost/app": false, "[::1]/app": false, "/app?host=/run/postgresql": false,
	} {
		assert.Equal(t, want, testenv.Open(t, "postgres://worker@"+url).IsUnverified(), url) // Opening connects to nothing.
	}
}
