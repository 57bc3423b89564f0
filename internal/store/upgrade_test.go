package store_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
)

// eachRelease runs a test on the unmigrated database of each release.
func eachRelease(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Helper()
	t.Parallel()
	for _, schema := range []string{"schema_1", "schema_2"} {
		t.Run(schema, func(t *testing.T) {
			t.Parallel()
			test(t, restore(t, "testdata/"+schema+".sql"))
		})
	}
}

// The load takes the locks that producers and commands take, in each of their orders.
func TestAnUpgradeUnderLoadFailsNoProducer(t *testing.T) {
	eachRelease(t, upgradeUnderLoad)
}

func upgradeUnderLoad(t *testing.T, f *fixture) {
	t.Helper()
	db := f.Database
	producer := db.Role(t, "producer")
	db.Exec(t, `GRANT USAGE ON SCHEMA canaryq TO `+producer+`;
		GRANT EXECUTE ON FUNCTION canaryq.enqueue, canaryq.enqueue_many TO `+producer)
	producers := db.Pool(t, producer)

	var migrated atomic.Bool
	var rounds atomic.Int32
	var load sync.WaitGroup
	defer load.Wait()
	defer migrated.Store(true)
	for sql, pool := range map[string]*pgxpool.Pool{
		`SELECT canaryq.enqueue('k'); SELECT pg_sleep(0.02)`:                            producers,
		`SELECT canaryq.enqueue('k'), pg_sleep(0.002) FROM generate_series(1, 10)`:      producers,
		`SELECT canaryq.enqueue_many('[{"kind": "k"}]') FROM generate_series(1, 10)`:    producers,
		`SELECT FROM canaryq.workers; SELECT FROM canaryq.pauses, canaryq.mappings`:     db.Admin,
		`UPDATE canaryq.leases SET parked = parked; SELECT FROM canaryq.jobs LIMIT 1`:   db.Admin,
		`UPDATE canaryq.jobs SET priority = 0 WHERE id = 0; SELECT FROM canaryq.leases`: db.Admin,
	} {
		load.Go(func() {
			for last := false; !last; rounds.Add(1) {
				last = migrated.Load()
				_, err := pool.Exec(t.Context(), sql)
				assert.NoError(t, err, sql)
				time.Sleep(rand.N(20 * time.Millisecond))
			}
		})
	}

	// Behind a long transaction the migration waits, and the load does not.
	long, err := db.Pool(t, "postgres").Begin(t.Context())
	require.NoError(t, err)
	defer long.Rollback(context.Background())
	_, err = long.Exec(t.Context(), `SELECT FROM canaryq.workers, canaryq.jobs`)
	require.NoError(t, err)
	done, migrator := make(chan error, 1), testenv.Open(t, db.AdminURL)
	go func() { done <- testenv.Migrate(t.Context(), migrator, admin.Roles{}) }()
	testenv.Eventually(t, "the migration waits", func() bool {
		return db.Count(t, `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE '%LOCK TABLE%' AND wait_event = 'relation'`) > 0
	})
	before := rounds.Load()
	testenv.Eventually(t, "the load goes on", func() bool { return rounds.Load() > before+20 })
	require.NoError(t, long.Commit(t.Context()))
	require.NoError(t, <-done)
	assert.Zero(t, db.Count(t, `SELECT count(*) FROM pg_proc WHERE proname IN ('enqueue_v1', 'enqueue_v2', 'validate_job')`))
	assert.Equal(t, 1, db.Count(t, `SELECT count(*) FROM pg_proc WHERE proname = 'checked_request'`))
}

// A call that has begun goes on in the old function, with the new schema beneath it.
func TestCallsThatAreUnderWayOutliveTheUpgrade(t *testing.T) {
	eachRelease(t, func(t *testing.T, f *fixture) {
		calls := []string{`enqueue('k')`, `enqueue('k', unique_key => random()::text)`, `enqueue_many('[{"kind": "k", "unique_key": "u"}]')`}
		if f.Count(t, `SELECT max(version_id) FROM canaryq.schema_version`) == 2 {
			calls = append(calls, `enqueue('k', debounce_key => 'd')`, `enqueue_all('[{"kind": "k", "debounce_key": "e"}, {"kind": "k"}]')`)
		}
		// The migration stops just before its commit.
		f.sql(`CREATE FUNCTION public.stop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END';
			CREATE TRIGGER stop BEFORE INSERT ON canaryq.schema_version FOR EACH ROW WHEN (NEW.version_id = 3) EXECUTE FUNCTION public.stop()`)
		connect := func() *pgx.Conn {
			conn, err := pgx.Connect(t.Context(), f.AdminURL)
			require.NoError(t, err)
			t.Cleanup(func() { conn.Close(context.Background()) })
			return conn
		}
		call := func(conn *pgx.Conn, call string) {
			_, err := conn.Exec(t.Context(), `SELECT canaryq.`+call)
			assert.NoError(t, err, call)
		}
		waiting := func(n int) {
			testenv.Eventually(t, "they wait", func() bool {
				return f.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) == n
			})
		}
		var used, forgetful []*pgx.Conn
		for i := range calls {
			forgetful = append(forgetful, connect())
			call(forgetful[i], calls[i])
		}
		// So many changes at once make every connection drop its caches, as happens on a busy server.
		f.sql(`DO $$ BEGIN FOR i IN 1..200 LOOP CREATE TEMP TABLE flood (a text); DROP TABLE flood; END LOOP; END $$`)
		for i := range calls {
			used = append(used, connect())
			call(used[i], calls[i])
		}
		var all sync.WaitGroup
		defer all.Wait()
		gate := connect()
		defer gate.Close(context.Background())
		_, err := gate.Exec(t.Context(), `SELECT pg_advisory_lock(7)`)
		require.NoError(t, err)
		all.Go(func() { assert.NoError(t, testenv.Migrate(t.Context(), f.db, admin.Roles{})) })
		waiting(1)
		for i := range calls {
			fresh := connect()
			all.Go(func() { call(used[i], calls[i]) })
			all.Go(func() { call(forgetful[i], calls[i]) })
			all.Go(func() { call(fresh, calls[i]) })
		}
		// This one has chosen its function, and has yet to touch a table when the migration commits.
		all.Go(func() {
			call(connect(), `enqueue('late' || pg_advisory_xact_lock_shared(7)::text || pg_sleep(0.5)::text, unique_key => 'late')`)
		})
		waiting(2 + 3*len(calls))
	})
}

func TestAJobThatVersion2PutBehindALaterTwinRunsFirst(t *testing.T) {
	t.Parallel()
	f := restore(t, "testdata/schema_2.sql")
	f.sql(`INSERT INTO canaryq.jobs (id, kind, queue, debounce_key, state, told)
			VALUES (9001, 'twin', 'twins', 'k', 'waiting', 'unfinished'), (9002, 'twin', 'twins', 'k', 'ready', 'unfinished');
		INSERT INTO canaryq.dependencies VALUES (9001, 9002, true, 'unfinished')`)
	f.migrate()
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE id = canaryq.first_of_key('twins', 'k') AND state = 'ready'`))
}

func TestTheEnqueueOfVersion2PassesOnItsGrantsCallersAndKeys(t *testing.T) {
	t.Parallel()
	f := restore(t, "testdata/schema_2.sql")
	producer := f.Role(t, "producer")
	f.sql(`GRANT USAGE ON SCHEMA canaryq TO ` + producer + `; GRANT EXECUTE ON FUNCTION canaryq.enqueue TO ` + producer + `;
		CREATE FUNCTION public.bound() RETURNS bigint RETURN canaryq.enqueue('bound', debounce_key => 'k');
		INSERT INTO canaryq.jobs (kind, debounce_key, state) VALUES ('twin', 'k', 'running'), ('twin', 'k', 'running')`)
	f.migrate()
	_, err := f.Pool(t, producer).Exec(t.Context(), `SELECT public.bound(), canaryq.enqueue('k', debounce_key => 'k', debounce_max => '1 s')`)
	require.NoError(t, err)
	assert.Equal(t, 2, f.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE kind = 'twin' AND state = 'running'`))
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE debounce_key = 'k' AND state = 'waiting'`))

	retired, err := queues.ListRetired(t.Context(), f.db)
	require.NoError(t, err)
	assert.Empty(t, retired, "the queues' own workers may be about to start")
	f.sql(`UPDATE canaryq.schema_version SET tstamp = tstamp - interval '25 hours'`)
	retired, err = queues.ListRetired(t.Context(), f.db)
	require.NoError(t, err)
	assert.Len(t, retired, 3)
}

func TestASuperusersUpgradeLeavesTheSchemaWithItsOwner(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	owner := db.Role(t, "owner")
	db.Exec(t, `GRANT CREATE ON DATABASE `+db.Name+` TO `+owner+`; GRANT CREATE ON SCHEMA public TO `+owner)
	pool := db.Pool(t, owner)
	_, err := pool.Exec(t.Context(), releasedDump)
	require.NoError(t, err)
	require.NoError(t, testenv.Migrate(t.Context(), testenv.Open(t, db.AdminURL), admin.Roles{}))
	_, err = pool.Exec(t.Context(), `SELECT canaryq.enqueue('k')`)
	require.NoError(t, err)
	assert.Zero(t, db.Count(t,
		`SELECT count(*) FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace AND relowner <> $1::regrole`, owner))
}

func TestCallsAndGrantsOfTheReleasedEnqueueOutliveTheUpgrade(t *testing.T) {
	t.Parallel()
	db := setupReleased(t)
	anyone, granter := db.Role(t, "anyone"), db.Role(t, "granter")
	db.Exec(t, `GRANT USAGE ON SCHEMA canaryq TO PUBLIC; GRANT EXECUTE ON FUNCTION canaryq.enqueue TO PUBLIC;
		GRANT EXECUTE ON FUNCTION canaryq.enqueue TO `+granter+` WITH GRANT OPTION;
		CREATE FUNCTION public.bound() RETURNS bigint RETURN canaryq.enqueue('bound')`)
	conn, err := db.Pool(t, anyone).Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	call := func() {
		_, err := conn.Exec(t.Context(), `SELECT public.bound(),
			canaryq.enqueue($1, '{}', 'q', NULL, now(), 1, 2, '3 s', NULL), canaryq.enqueue(kind => $1)`, "k")
		require.NoError(t, err)
	}
	before := db.Count(t, `SELECT count(*) FROM canaryq.jobs`)
	call()
	require.NoError(t, testenv.Migrate(t.Context(), testenv.Open(t, db.AdminURL), admin.Roles{}))
	call()
	assert.Equal(t, before+6, db.Count(t, `SELECT count(*) FROM canaryq.jobs`))
	assert.True(t, testenv.Scalar[bool](t, db,
		`SELECT has_function_privilege($1, 'canaryq.enqueue'::regproc, 'EXECUTE WITH GRANT OPTION')`, granter))
	assert.False(t, testenv.Scalar[bool](t, db, `SELECT has_column_privilege($1, 'canaryq.jobs', 'result', 'SELECT')`, granter),
		"a role that could only enqueue reads no result until it is named again")
}

// assertNotMigrated holds that migrate fails whole, and returns why.
func (f *fixture) assertNotMigrated() string {
	f.t.Helper()
	const version = `SELECT max(version_id) FROM canaryq.schema_version`
	before := f.Count(f.t, version)
	err := testenv.Migrate(f.t.Context(), f.db, admin.Roles{})
	require.ErrorContains(f.t, err, "nothing was migrated")
	assert.Equal(f.t, before, f.Count(f.t, version))
	return err.Error()
}

func TestWhatCallsTheOldEnqueueIsReboundOrNamed(t *testing.T) {
	eachRelease(t, func(t *testing.T, f *fixture) {
		old := testenv.Scalar[string](t, f.Database, `SELECT coalesce(to_regproc('canaryq.enqueue_v1'), 'canaryq.enqueue')::text`)
		f.sql(`CREATE VIEW public.nudge AS SELECT ` + old + `('mine');
			CREATE FUNCTION public.bound() RETURNS bigint RETURN ` + old + `('mine', priority => 3);
			CREATE FUNCTION public.named() RETURNS bigint LANGUAGE sql AS $$ SELECT ` + old + `('mine') FROM exports LIMIT 1 $$`)
		assert.Regexp(t, "used by view public.nudge: drop each, migrate, and create it again", f.assertNotMigrated())
		f.sql(`SELECT * FROM public.nudge; DROP VIEW public.nudge`)
		f.migrate()
		f.sql(`SELECT public.bound(), public.named()`)
		assert.Equal(t, 3, f.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE kind = 'mine'`))
	})
}

func TestAScheduleThatTemporalKeptGoesOnFromItsLastTick(t *testing.T) {
	eachRelease(t, func(t *testing.T, f *fixture) {
		f.sql(`INSERT INTO canaryq.schedules (queue, name, cron, zone, job) VALUES
				('q', 'a', '0 0 9 * * * * # daily', 'Asia/Tokyo', '{"kind": "k"}'),
				('q', 'a-ahead', '@yearly', 'UTC', '{"kind": "k"}'),
				('q', 'both-days', '0 6 1-7 * mon', 'UTC', '{"kind": "k"}');
			INSERT INTO canaryq.ticks VALUES
				('q', 'canaryq/q/schedule/a-2020-03-02T00:00:00Z'), ('q', 'canaryq/q/schedule/a-2020-03-01T00:00:00Z'),
				('q', 'canaryq/q/schedule/a-ahead-2999-01-01T00:00:00Z'), ('q', 'canaryq/q/schedule/both-days-2020-03-02T06:00:00Z')`)
		notes := f.migrate()
		schedules, err := queues.Schedules(t.Context(), f.db, "q")
		require.NoError(t, err)
		var got []string
		for _, s := range schedules {
			got = append(got, s.Cron+" from "+s.Next.UTC().Format(time.DateTime))
		}
		assert.Equal(t, []string{
			"0 9 * * * from 2020-03-03 00:00:00", "@yearly from 3000-01-01 00:00:00", "0 6 1-7 * mon from 2020-04-06 06:00:00",
		}, got)
		assert.Regexp(t, `"both-days" .*As in Unix cron`, notes)
		assert.Regexp(t, `"digest" .*no tick on record`, notes)
		assert.Contains(t, notes, "temporal schedule delete --schedule-id canaryq/own/schedule/digest\n")
		assert.Empty(t, f.migrate())
	})
}

func TestAScheduleThatOnlyTemporalCanKeepStopsTheMigration(t *testing.T) {
	eachRelease(t, func(t *testing.T, f *fixture) {
		f.sql(`INSERT INTO canaryq.schedules (queue, name, cron, zone, job)
			VALUES ('q', 'offset', '@every 1h/5m', 'UTC', '{}'), ('q', 'it''s', '30 0 9 * * * *', 'UTC', '{}')`)
		refusal := f.assertNotMigrated()
		assert.Contains(t, refusal, "`canaryq schedule remove --queue q -- offset` with the old binary")
		assert.Contains(t, refusal, `-- 'it'\''s'`)
		assert.Equal(t, 2, f.Count(t, `SELECT count(*) FROM canaryq.schedules WHERE queue = 'q'`))
	})
}

func TestMigrateNamesTheOlderWorkersThatAreLive(t *testing.T) {
	eachRelease(t, func(t *testing.T, f *fixture) {
		f.sql(`DELETE FROM canaryq.schedules; INSERT INTO canaryq.workers (queue, name, seen_at)
			VALUES ('a', 'live', now()), ('b', 'live', now()), ('a', 'gone', now() - interval '1 minute')`)
		f.migrate()
		require.NoError(t, queues.Present(t.Context(), f.db, "new", map[string]queues.Worker{"a": {}}))
		assert.Regexp(t, `^Warning: worker live is of an older release[^\n]*$`, f.migrate())
	})
}

func TestPausesStopsAndLimitsOutliveTheUpgrade(t *testing.T) {
	eachRelease(t, func(t *testing.T, f *fixture) {
		version2 := f.Count(t, `SELECT max(version_id) FROM canaryq.schema_version`) == 2
		f.sql(`INSERT INTO canaryq.pauses (queue, since) VALUES ('held', '2020-01-01Z')`)
		if version2 {
			f.sql(`INSERT INTO canaryq.stops (queue, cause, run_id) VALUES ('held', 'stopped', 'a-run')`)
		}
		f.migrate()
		settings, err := queues.Read(t.Context(), f.db, "held")
		require.NoError(t, err)
		assert.True(t, settings.Paused)
		assert.Equal(t, 2020, settings.Pause.Since.UTC().Year())
		assert.Equal(t, version2, settings.Stop != nil)
		assert.Equal(t, version2, f.Count(t, `SELECT count(*) FROM canaryq.limits`) == 2)
	})
}
