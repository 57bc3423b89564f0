package store_test

import (
	_ "embed"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

const queueName = "q"

// A shape is one kind of job table, and the SQL with which a test handles it.
type shape struct {
	name    string
	table   string
	create  string // Empty for canaryq.jobs.
	mapping mapping.Mapping
	add     string // Adds $1 jobs, with the payload $2.
	done    string // A predicate.
	cancel  string // What the application does to take a job back.
}

var (
	own = shape{
		name: "own", table: "canaryq.jobs", done: "state = 'done'",
		add:    `SELECT canaryq.enqueue('q', $2::jsonb, 'q') FROM generate_series(1, $1::int)`,
		cancel: `UPDATE canaryq.jobs SET state = 'cancelled' WHERE id <> 0`,
	}
	full = shape{
		name: "every column", table: `"My App"."order"`, done: `"State" = 'OK'`,
		create: `CREATE SCHEMA "My App" AUTHORIZATION {owner}; GRANT USAGE ON SCHEMA "My App" TO PUBLIC;
			CREATE TYPE "My App"."State" AS ENUM ('New', 'Busy', 'OK', 'Bad', 'Void');
			CREATE TABLE "My App"."order" (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), "State" "My App"."State" NOT NULL DEFAULT 'New',
				body jsonb, queue text, attempts int NOT NULL DEFAULT 0, most int, rank int, token text, "group" varchar(20),
				due timestamp, began timestamptz, ended timestamptz, touched timestamptz, locked timestamptz, locker text,
				CHECK ((ended IS NOT NULL) = ("State" IN ('OK', 'Bad'))));
			CREATE UNIQUE INDEX ON "My App"."order" (token) WHERE "State" = 'New'`,
		mapping: mapping.Mapping{
			Table: mapping.Relation{Schema: "My App", Name: "order"}, ID: "id", IDType: "uuid",
			Status:  mapping.Status{Column: "State", Ready: []string{"New"}, Running: "Busy", Done: "OK", Failed: "Bad", Other: []string{"Void"}},
			Payload: "body", PayloadFormat: mapping.PayloadJSON, Kind: "queue", RunAt: "due", Priority: "rank",
			Attempts: "attempts", MaxAttempts: "most", Error: "group", ErrorLength: 20, Zone: "Asia/Tokyo",
			StartedAt: "began", FinishedAt: "ended", UpdatedAt: "touched", LockedAt: "locked", LockedBy: "locker",
		},
		add:    `INSERT INTO "My App"."order" (body) SELECT $2::jsonb FROM generate_series(1, $1::int)`,
		cancel: `UPDATE "My App"."order" SET "State" = 'Void'`,
	}
	outbox = shape{
		name: "outbox", table: "public.outbox", done: "sent_at IS NOT NULL",
		create: `CREATE TABLE outbox (key text PRIMARY KEY DEFAULT 'it''s "' || gen_random_uuid() || '\,', body text, sent_at timestamptz)`,
		mapping: mapping.Mapping{
			Table: mapping.Relation{Schema: "public", Name: "outbox"}, ID: "key", IDType: "text",
			Status: mapping.Status{Column: "sent_at", Timestamp: true}, Payload: "body", PayloadFormat: mapping.PayloadText,
		},
		add:    `INSERT INTO outbox (body) SELECT $2::text FROM generate_series(1, $1::int)`,
		cancel: `DELETE FROM outbox`,
	}
	partitioned = shape{
		name: "partitioned", table: "public.parts", done: "stage = 2",
		create: `CREATE TABLE parts (id bigint GENERATED ALWAYS AS IDENTITY (START 9007199254740993), stage int NOT NULL DEFAULT 0, body json, due timestamptz)
				PARTITION BY HASH (id);
			CREATE TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
			CREATE TABLE parts_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1)`,
		mapping: mapping.Mapping{
			Table: mapping.Relation{Schema: "public", Name: "parts"}, ID: "id", IDType: "bigint", RunAt: "due",
			Status:  mapping.Status{Column: "stage", Ready: []string{"0"}, Running: "1", Done: "2", Other: []string{"9"}},
			Payload: "body", PayloadFormat: mapping.PayloadJSON,
		},
		add:    `INSERT INTO parts (body, due) SELECT $2::json, CASE WHEN n % 2 = 0 THEN now() END FROM generate_series(1, $1::int) n`,
		cancel: `UPDATE parts SET stage = 9`,
	}
	shapes = []shape{own, full, outbox, partitioned}
)

// A fixture is a migrated database with one queue, worked by an ordinary role.
type fixture struct {
	*testenv.Database
	shape
	t             *testing.T
	worker, owner string
	admin, db     *store.DB
	jobs          queues.JobTable
}

func setup(t *testing.T, s shape) *fixture {
	t.Helper()
	db := testenv.NewMigrated(t)
	f := &fixture{Database: db, shape: s, t: t, worker: db.Role(t, "worker"), owner: db.Role(t, "owner"), admin: testenv.Open(t, db.AdminURL)}
	require.NoError(t, testenv.Migrate(t.Context(), f.admin, admin.Roles{Workers: []string{f.worker}}))
	if s.create != "" {
		f.sql(s.create + `; ALTER TABLE {table} OWNER TO {owner}; GRANT SELECT, UPDATE ON {table} TO {worker}`)
		require.NoError(t, admin.Adopt(t.Context(), f.admin, admin.Adoption{Queue: queueName, WorkerRole: f.worker, Mapping: s.mapping}))
	}
	f.connect(db.URL(f.worker))
	return f
}

func (f *fixture) connect(url string) {
	f.t.Helper()
	f.db = testenv.Open(f.t, url)
	settings, err := queues.Read(f.t.Context(), f.db, queueName)
	require.NoError(f.t, err)
	f.jobs = queues.Table(f.db, settings)
}

// onOneConnection makes each statement meet the settings and plans that the last one left.
func (f *fixture) onOneConnection() { f.connect(f.URL(f.worker) + "&pool_max_conns=1") }

// setupReleased returns a database as the first release left it, with jobs in it.
func setupReleased(t *testing.T) *testenv.Database {
	t.Helper()
	db := testenv.NewDatabase(t)
	db.Exec(t, releasedDump)
	return db
}

//go:embed testdata/schema_1.sql
var releasedDump string

// eachShape runs a test on each kind of job table.
func eachShape(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Helper()
	t.Parallel()
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, setup(t, s))
		})
	}
}

func (f *fixture) expand(sql string) string {
	return strings.NewReplacer("{table}", f.table, "{worker}", f.worker, "{owner}", f.owner, "{done}", f.done).Replace(sql)
}

func (f *fixture) sql(sql string) {
	f.t.Helper()
	f.Exec(f.t, f.expand(sql))
}

func (f *fixture) count(where string) int {
	f.t.Helper()
	return f.Count(f.t, f.expand("SELECT count(*) FROM {table} WHERE "+where))
}

func (f *fixture) addJobs(n int) {
	f.t.Helper()
	f.Exec(f.t, f.add, n, `{"n": 9007199254740993}`)
}

func (f *fixture) claim(limit int) []store.Claimed {
	f.t.Helper()
	return f.claimFor(limit, time.Minute)
}

func (f *fixture) claimFor(limit int, lease time.Duration) []store.Claimed {
	f.t.Helper()
	claimed, err := f.jobs.Claim(f.t.Context(), store.ClaimRequest{Limit: limit, Lease: lease, Worker: "w1"})
	require.NoError(f.t, err)
	return claimed
}

// claimOne adds a job and claims it.
func (f *fixture) claimOne() store.Claimed {
	f.t.Helper()
	f.addJobs(1)
	claimed := f.claim(1)
	require.Len(f.t, claimed, 1)
	return claimed[0]
}

func (f *fixture) finish(job store.Claimed, ending store.Ending, delay time.Duration) store.WriteResult {
	return f.jobs.Finish(f.t.Context(), []store.Outcome{{Lease: job.Lease(), Row: job.Row, Ending: ending, Delay: delay, Error: "it broke"}})[0]
}

func (f *fixture) renew(job store.Claimed) store.Renewal {
	f.t.Helper()
	holds, err := f.jobs.Renew(f.t.Context(), []store.Lease{job.Lease()}, time.Hour)
	require.NoError(f.t, err)
	return holds[0]
}

func (f *fixture) sweep() []store.Expired {
	f.t.Helper()
	require.NoError(f.t, f.jobs.Promote(f.t.Context()))
	expired, err := f.jobs.Expired(f.t.Context())
	require.NoError(f.t, err)
	return expired
}

func (f *fixture) look() health.Snapshot {
	f.t.Helper()
	look, err := f.jobs.Observer().Observe(f.t.Context())
	require.NoError(f.t, err)
	return look
}

var recorded = store.WriteResult{Status: store.Recorded}

func (f *fixture) enqueue(request jobs.Request, after ...string) string {
	f.t.Helper()
	request.Kind, request.Queue, request.After = "k", queueName, after
	id, err := jobs.Enqueue(f.t.Context(), f.Admin, request)
	require.NoError(f.t, err)
	return id
}

func (f *fixture) succeed(job store.Claimed, result string) store.WriteResult {
	outcome := store.Outcome{Lease: job.Lease(), Row: job.Row, Ending: store.Done, Result: jobctx.FromText([]byte(result))}
	return f.jobs.Finish(f.t.Context(), []store.Outcome{outcome})[0]
}

func (f *fixture) load(claimed []store.Claimed) []store.Claimed {
	f.t.Helper()
	loaded, err := f.jobs.Load(f.t.Context(), claimed, 1<<30)
	require.NoError(f.t, err)
	return loaded
}

func (f *fixture) retry(ids ...string) {
	f.t.Helper()
	records, err := admin.OpenRecords(f.t.Context(), f.db, queueName)
	require.NoError(f.t, err)
	_, err = records.Repair(f.t.Context(), admin.Retry, admin.Filter{IDs: ids})
	require.NoError(f.t, err)
}

func (f *fixture) prune() {
	f.t.Helper()
	for pruner, more := f.jobs.Pruner(store.Retention{}), true; more; {
		var err error
		more, err = pruner.Next(f.t.Context())
		require.NoError(f.t, err)
	}
}
