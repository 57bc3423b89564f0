package adopt_test

import (
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

const tasksSQL = `CREATE TABLE tasks (id int PRIMARY KEY, status text, pool text, locked_at timestamptz, run_at timestamptz DEFAULT now());
	INSERT INTO tasks VALUES (1, 'pending', 'a', NULL), (2, 'pending', 'b', NULL), (3, 'pending', NULL, NULL),
		(10, 'running', 'a', now()), (11, 'done', 'a', NULL), (99, 'running', 'b', now() - interval '2 hours');`

func TestAHandWrittenWatchTakesALane(t *testing.T) {
	f := setupWatch(t)
	const byPool = " POOL "
	for _, index := range []string{"", `CREATE INDEX ON tasks (pool, run_at DESC)`} {
		f.install(t, tasksSQL+index)
		for _, o := range []adopt.Options{
			{Watch: true},
			{Due: "status = 'pending'", Columns: columns{adopt.LockedAt: "locked_at"}},
		} {
			o.Table, o.Lane = "tasks", byPool
			plan, watcher := f.watch(t, o)
			assert.Equal(t, ":3 a:1 b:2", heads(t, watcher))
			assert.Equal(t, "b:99", stuck(t, watcher))
			assert.Equal(t, index == "", plan.Mapping.Watching.Reading.Ranges == nil, "an index is used if there is one")

			for _, o.StuckAfter = range []string{"3H", "1.5D", "none"} {
				_, watcher = f.watch(t, o)
				assert.Empty(t, stuck(t, watcher))
			}
		}
	}
	for want, o := range map[string]adopt.Options{
		"add --watch":             {Lane: byPool},
		`has no column "lane"`:    {Watch: true, Lane: "lane"},
		"that many jobs share":    {Watch: true, Lane: "id"},
		"not a positive duration": {Watch: true, StuckAfter: "soon"},
		"which rows are running":  {Due: "true", StuckAfter: "1h"},
	} {
		o.Table = "tasks"
		_, err := f.prepare(t, o)
		requireStop(t, err, want)
	}
}

func (f watchFixture) monitor() *monitor.Monitor {
	return monitor.New(monitor.Options{DB: f.db, Queue: "mail", Thresholds: health.Thresholds{StallAfter: time.Second}, Logger: slog.New(slog.DiscardHandler)})
}

func TestALaneWithNoWorkerIsReportedBehindABusyBacklog(t *testing.T) {
	f := setupWatch(t)
	sql, _ := layouts[0].sql(t)
	f.install(t, sql+`DELETE FROM river_job;
		INSERT INTO river_job (id, state, queue) SELECT n, 'available', 'busy' FROM generate_series(1, 12000) n;
		INSERT INTO river_job (id, state, queue) VALUES (20000, 'available', 'forgotten')`)
	f.watch(t, adopt.Options{Preset: "river"})
	checks := f.monitor()
	var verdict queue.Verdict
	await := func(what string, cause queue.Cause) {
		testenv.Eventually(t, what, func() bool {
			f.Exec(t, `DELETE FROM app.river_job WHERE id = (SELECT min(id) FROM app.river_job)`)
			verdict = checks.Check(t.Context())
			return verdict.Cause == cause
		})
	}
	await("the lane is reported", queue.NotTaken)
	assert.Contains(t, verdict.Summary, `1 due job in app.river_job that nobody takes, in lane "forgotten".`)
	assert.Equal(t, queue.CountLimit, verdict.Counts.Due)

	f.Exec(t, `UPDATE app.river_job SET state = 'running', attempted_at = now() - interval '3 days' WHERE id = 20000`)
	await("the row is reported", queue.RowsStuck)
	assert.Contains(t, verdict.Summary, `1 job stuck as running, in lane "forgotten": "20000". The first has run for 72h`)
	assert.Equal(t, 1, verdict.Counts.Running)

	f.Exec(t, `UPDATE app.river_job SET state = 'completed' WHERE id = 20000`)
	await("it is healthy", "")
}

func TestAHugePausedBacklogIsNotCountedAndHidesNoOther(t *testing.T) {
	f := setupWatch(t)
	sql, _ := layouts[0].sql(t)
	f.install(t, sql+`DELETE FROM river_job; DELETE FROM river_queue; INSERT INTO river_queue (name, paused_at) VALUES ('a', now());
		INSERT INTO river_job (id, state, queue) SELECT n, 'available', CASE WHEN n <= 500 THEN 'b' ELSE 'a' END FROM generate_series(1, 11000) n`)
	_, watcher := f.watch(t, adopt.Options{Preset: "river", Lane: adopt.None})
	snapshot, err := watcher.Observe(t.Context())
	require.NoError(t, err)
	assert.Greater(t, snapshot.Counts.Due, 100, "the count stops early, but not at nothing")
	assert.LessOrEqual(t, snapshot.Counts.Due, 500)
}

func TestTheSearchFindsAStuckRowFarIntoATableAndKeepsIt(t *testing.T) {
	f := setupWatch(t)
	f.install(t, `CREATE TABLE tasks (id int PRIMARY KEY, status text, started_at timestamptz) WITH (fillfactor = 10);
		INSERT INTO tasks SELECT n, 'done' FROM generate_series(1, 6000) n; INSERT INTO tasks VALUES (0, 'running', '2020-01-01')`)
	_, watcher := f.watch(t, adopt.Options{Table: "tasks", Watch: true, Ready: []string{"pending"}})
	var found []int
	for range 6 {
		running, err := watcher.Running(t.Context())
		require.NoError(t, err)
		found = append(found, len(running))
	}
	assert.Equal(t, []int{0, 0, 1, 1, 1, 1}, found)
}

func TestWatchesThatTheFirstReleaseStoredStillWork(t *testing.T) {
	f := setupWatch(t)
	f.install(t, tasksSQL)
	for _, stored := range []string{
		`"due": "status = 'pending' AND run_at <= now()"`,
		`"status": {"column": "status", "ready": ["pending"], "running": "running"}, "run_at": "run_at"`,
	} {
		f.watch(t, adopt.Options{Table: "tasks", Watch: true})
		f.Exec(t, `UPDATE canaryq.mappings SET mapping = $1`,
			`{"table": {"schema": "app", "name": "tasks"}, "id": "id", "id_type": "integer", "watch": true, `+stored+`}`)
		assert.Equal(t, ":1 :2 :3", heads(t, f.watcher(t)))
		assert.Equal(t, queue.Working, monitor.Prove(t.Context(), f.db, "mail").State)
	}
	require.NoError(t, admin.Unadopt(t.Context(), f.adopter, "mail"))
}

var backlogRows = flag.Int("backlog", 0, "time each preset's poll beside this many rows")

// What it asserts is the rows read, which a busy machine does not change.
func TestAPollReadsLittleOfAHugeBacklog(t *testing.T) {
	if *backlogRows == 0 {
		t.Skip("give -backlog 1000000")
	}
	const polls = 21
	f := setupWatch(t)
	for _, l := range layouts {
		tables, backlog := l.sql(t)
		if backlog == "" || l.name() == "graphile-worker/jobs" {
			continue
		}
		f.install(t, tables+fmt.Sprintf(`CREATE VIEW backlog AS SELECT n FROM generate_series(100, 99 + %d) n;`, *backlogRows)+backlog)
		f.Exec(t, "VACUUM ANALYZE")
		f.watch(t, adopt.Options{Table: "app." + l.table, StuckAfter: adopt.None})
		read := func() int {
			f.Exec(t, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'canaryq'`)
			f.adopter, f.db = testenv.Open(t, f.AdminURL), testenv.Open(t, f.URL(f.worker)) // A backend reports its reads as it ends.
			return f.Count(t, `SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = 'app') +
				(SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = 'app')`)
		}
		before, checks := read(), f.monitor()
		checks.StallAfter = time.Hour
		var took []time.Duration
		for range polls {
			began := time.Now()
			verdict := checks.Check(t.Context())
			took = append(took, time.Since(began))
			require.Equal(t, queue.CountLimit, verdict.Counts.Due, verdict.Summary)
		}
		slices.Sort(took)
		rows := (read() - before) / polls
		t.Logf("%-35s median %5.1f ms, least %5.1f ms, %d rows", l.name(), took[polls/2].Seconds()*1000, took[0].Seconds()*1000, rows)
		assert.Less(t, rows, 4*queue.CountLimit, l.name())
	}
}
