package store_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestNoDefaultOfTheDatabaseChangesWhatHappens(t *testing.T) {
	t.Parallel()
	server := testenv.NewDatabase(t)
	name, migrator, worker := server.Name+"_latin", server.Role(t, "migrator"), server.Role(t, "worker")
	server.Exec(t, `CREATE DATABASE `+name+` ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`)
	url := func(role string) string {
		return strings.Replace(server.URL(role), server.Name, name, 1) + "&pool_max_conns=1"
	}
	run := func(db *store.DB, sql string) {
		require.NoError(t, db.Tx(t.Context(), func(tx pgx.Tx) error { return store.ExecAll(t.Context(), tx, sql) }))
	}
	run(testenv.Open(t, url("postgres")), `CREATE SCHEMA canaryq AUTHORIZATION `+migrator)
	for _, setting := range []string{
		`default_transaction_isolation = serializable`, `DateStyle = 'German, DMY'`, `IntervalStyle = iso_8601`, `TimeZone = 'Asia/Kathmandu'`,
		`standard_conforming_strings = off`, `array_nulls = off`, `quote_all_identifiers = on`, `search_path = ''`, `row_security = off`,
		`statement_timeout = '1min'`,
	} {
		server.Exec(t, `ALTER DATABASE `+name+` SET `+setting)
	}

	f := &fixture{Database: server, shape: own, t: t, admin: testenv.Open(t, url(migrator))}
	require.NoError(t, testenv.Migrate(t.Context(), f.admin, admin.Roles{Workers: []string{worker}}))
	f.connect(url(worker))
	var isolation string
	require.NoError(t, f.db.SQL(`SELECT current_setting('transaction_isolation')`, nil).ScanRow(t.Context(), &isolation))
	assert.Equal(t, "read committed", isolation)

	var timeout string
	require.NoError(t, f.db.QueryRow(t.Context(), `SELECT current_setting('statement_timeout')`).Scan(&timeout))
	assert.Equal(t, "0", timeout)

	run(f.admin, `SELECT canaryq.enqueue('q', to_jsonb('caf' || chr(233)), 'q', timeout => '90 s')`)
	assert.True(t, monitor.Prove(t.Context(), f.db, queueName).Healthy())
	claimed := f.claim(1)
	require.Len(t, claimed, 1)
	assert.JSONEq(t, `"café"`, string(claimed[0].Job.Payload))
	failed := store.Outcome{Lease: claimed[0].Lease(), Ending: store.Dead, Error: "café ☕"}
	require.Equal(t, recorded, f.jobs.Finish(t.Context(), []store.Outcome{failed})[0])

	records, err := admin.OpenRecords(t.Context(), f.admin, queueName)
	require.NoError(t, err)
	found, err := records.List(t.Context(), admin.Filter{Limit: 1})
	require.NoError(t, err)
	assert.Equal(t, "café ?", found[0].Errors[0].Error)
	assert.WithinDuration(t, time.Now(), *found[0].CreatedAt, 10*time.Minute)

	verdict := queue.Verdict{State: queue.Stalled, Summary: "café ☕ \u2028 \xff"}
	require.NoError(t, queues.Present(t.Context(), f.db, "w", map[string]queues.Worker{queueName: {Verdict: verdict}}))
	verdicts, err := queues.Verdicts(t.Context(), f.db, queueName)
	require.NoError(t, err)
	assert.Equal(t, "café ? ? ?", verdicts[0].Summary)
}

func TestADenialNamesTheActingRole(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	login := f.Role(t, "login")
	f.sql(`GRANT {worker} TO ` + login + `; REVOKE SELECT ON {table} FROM {worker}`)
	verdict := monitor.Prove(t.Context(), testenv.Open(t, f.URL(login)+"&options=-c%20role%3D"+f.worker), queueName)
	assert.Equal(t, queue.Denied, verdict.State)
	assert.Contains(t, verdict.Fix, f.worker)
	assert.NotContains(t, verdict.Summary+verdict.Fix, login)
}

func TestAPoolerIsLeftNoListenAndItsRefusalIsUnderstood(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	pooled := testenv.PgBouncer(t, f.Database, f.worker)
	statements := func(like string) int {
		return f.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE usename = $1 AND query LIKE $2`, f.worker, like)
	}
	ctx, stop := context.WithCancel(t.Context())
	var listening sync.WaitGroup
	db := testenv.Open(t, pooled)
	listener, err := db.Listener("")
	require.NoError(t, err)
	listening.Go(func() { listener.Run(ctx, func(string) {}, func(store.Reception, error) {}) })
	testenv.Eventually(t, "the listener has spoken", func() bool { return statements("LISTEN%")+statements("%pg_backend_pid%") > 0 })
	assert.Never(t, func() bool { return statements("LISTEN%") > 0 }, 500*time.Millisecond, 50*time.Millisecond)
	stop()
	listening.Wait()

	err = testenv.Open(t, strings.Replace(pooled, f.worker, "nobody", 1)).SQL(`SELECT`, nil).Exec(t.Context())
	assert.Equal(t, queue.LoginRefused, store.Classify(err).Cause, err)
	for message, want := range map[string]queue.Cause{
		"Tenant or user not found": queue.LoginRefused, "Max client connections reached": queue.NoConnection, "DbHandler exited": queue.NoConnection,
		"(ECIRCUITBREAKER) too many authentication failures, new connections are temporarily blocked": queue.LoginRefused,
	} {
		assert.Equal(t, want, store.Classify(&pgconn.PgError{Code: "XX000", Message: message}).Cause, message)
	}
}

func TestAFailureQuotesNoData(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	for _, sql := range []string{
		`SELECT 'planted'::integer`, `SELECT ('plan' || 'ted')::regclass`, `SELECT ('plan' || 'ted')::regrole`,
		`DO $$ BEGIN EXECUTE 'TABLE planted'; END $$`, `DO $$ BEGIN ASSERT false, 'planted'; END $$`,
		`DO $$ BEGIN RAISE 'planted' USING ERRCODE = 'CQ001'; END $$`, `DO $$ BEGIN RAISE 'planted' USING ERRCODE = '42501'; END $$`,
	} {
		err := f.db.SQL(sql, nil).Exec(t.Context())
		require.ErrorContains(t, err, "planted")
		assert.NotContains(t, store.Classify(err).Detail, "planted", sql)
	}
	assert.NotContains(t, store.Classify(errors.New("planted")).Detail, "planted")
	assert.NotContains(t, testenv.Open(t, f.URL("planted")).Ping(t.Context()).Error(), "planted")
	assert.Equal(t, "permission denied for table mappings", store.Classify(f.db.SQL(`DELETE FROM canaryq.mappings`, nil).Exec(t.Context())).Detail)
}

func TestAURLIsTakenAsPastedOrRefusedUnquoted(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	_, rest, _ := strings.Cut(db.AdminURL, "://")
	for _, pasted := range []string{
		`"postgres://` + rest + `"`, ` 'postgres://` + rest + "'\r\n", "postgresql+psycopg://" + rest, "jdbc:postgresql://" + rest + "&ApplicationName=x",
		"POSTGRES://" + rest, "postgresql://" + rest + "&schema=public&pgbouncer=true&connection_limit=1&pool_mode=session",
	} {
		assert.NoError(t, testenv.Open(t, pasted).Ping(t.Context()), pasted)
	}
	unknown := testenv.Open(t, db.AdminURL+"&planted=1").Ping(t.Context())
	require.ErrorContains(t, unknown, "the URL has a parameter")
	assert.NotContains(t, unknown.Error(), "planted")
	assert.Equal(t, "a?schema=b&", testenv.Open(t, `postgres://a?schema=b&:x@127.0.0.1:1/d?schema=public`).Role())
	for _, garbled := range []string{
		`"postgres://u:planted@127.0.0.1:1/d?sslmode=disable`, `DATABASE_URL=postgres://u:planted@127.0.0.1:1/d`, `psql 'postgres://u:planted@127.0.0.1:1/d?a=b'`,
		`mysql://u:planted@127.0.0.1:1/d?a=b`, `Host=127.0.0.1;Username=u;Password=planted`, `host=127.0.0.1;password=planted`,
		`host=127.0.0.1 user=u,password=planted`, `postgres://u:1/planted@127.0.0.1:1/d`,
	} {
		_, err := store.Open(t.Context(), garbled)
		if assert.ErrorContains(t, err, "malformed", garbled) {
			assert.NotContains(t, err.Error(), "planted")
		}
	}
}
