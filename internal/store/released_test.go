package store_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/migrations"
	"github.com/canaryq/canaryq/queue"
)

// restore returns a database as a release left it.
func restore(t *testing.T, path string) *fixture {
	t.Helper()
	dump, err := os.ReadFile(path)
	require.NoError(t, err)
	db := testenv.NewDatabase(t)
	db.Exec(t, string(dump))
	return &fixture{Database: db, t: t, db: testenv.Open(t, db.AdminURL)}
}

// migrate returns the notes, a line each.
func (f *fixture) migrate() string {
	f.t.Helper()
	notes, err := admin.Migrate(f.t.Context(), f.db, admin.Roles{})
	require.NoError(f.t, err)
	return strings.Join(notes, "\n")
}

func restoreAndMigrate(t *testing.T, path string) *fixture {
	t.Helper()
	f := restore(t, path)
	f.migrate()
	return f
}

func (f *fixture) work(name string) {
	f.t.Helper()
	settings, err := queues.Read(f.t.Context(), f.db, name)
	require.NoError(f.t, err)
	f.jobs = queues.Table(f.db, settings)
}

// Each dump has, in queue "own", a job in each state and a schedule, and in
// queue "adopted" one waiting, one running and one dead row.
func TestEveryReleasedSchemaIsMigratedAndWorked(t *testing.T) {
	t.Parallel()
	dumps, err := filepath.Glob("testdata/schema_*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, dumps)
	for _, path := range dumps {
		f := restoreAndMigrate(t, path)
		schedules, err := queues.Schedules(t.Context(), f.db, "own")
		require.NoError(t, err)
		require.Len(t, schedules, 1)
		assert.WithinRange(t, schedules[0].Next, time.Now().Add(-time.Minute), time.Now().Add(24*time.Hour))
		assert.Equal(t, 9, schedules[0].Next.UTC().Hour())
		added, err := queues.RunSchedule(t.Context(), f.db, "own", "digest")
		require.NoError(t, err)
		assert.Equal(t, 1, added)

		for name, runnable := range map[string]int{"own": 4, "adopted": 2} {
			f.work(name)
			expired := f.sweep()
			require.Len(t, expired, 1, name)
			require.Equal(t, recorded, f.jobs.Finish(t.Context(), []store.Outcome{{Lease: expired[0].Lease, Ending: store.Retry}})[0])
			claimed := f.claim(9)
			require.Len(t, claimed, runnable, name)
			for _, job := range claimed {
				assert.JSONEq(t, `{"n": 9007199254740993}`, string(job.Job.Payload))
				assert.Equal(t, recorded, f.finish(job, store.Done, 0))
			}
			assert.True(t, f.look().Census.Taken)

			records, err := admin.OpenRecords(t.Context(), f.db, name)
			require.NoError(t, err)
			dead, err := records.List(t.Context(), admin.Filter{State: "dead", Limit: 9})
			require.NoError(t, err)
			require.Len(t, dead, 1, name)
			assert.Equal(t, "it broke", dead[0].Errors[0].Error)
		}
	}
}

func TestWhatVersion2AddedIsWorkedAsItWasStored(t *testing.T) {
	t.Parallel()
	f := restoreAndMigrate(t, "testdata/schema_2.sql")
	f.work("agents")
	require.Empty(t, f.sweep())
	first := f.claim(9)
	require.Len(t, first, 1, "a group runs one job at a time, one job has expired, and one waits for this")
	loaded, err := f.jobs.Load(t.Context(), first, 1000)
	require.NoError(t, err)
	assert.JSONEq(t, `{"step": 2}`, string(loaded[0].Job.Checkpoint))
	assert.Equal(t, `{"n": 9007199254740993}`, string(loaded[0].Job.After[0].Result))
	require.Equal(t, store.Recorded, f.finish(first[0], store.Done, 0).Status)

	f.sql(`SELECT canaryq.enqueue('replaced', queue => 'agents', group_key => 'a', debounce_key => 'sync')`)
	require.Empty(t, f.sweep())
	var kinds []string
	for _, job := range f.claim(9) {
		kinds = append(kinds, job.Job.Kind)
	}
	assert.ElementsMatch(t, []string{"replaced", "dependant"}, kinds)
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE kind = 'expired' AND state = 'cancelled'`))
	schedules, err := queues.Schedules(t.Context(), f.db, "agents")
	require.NoError(t, err)
	require.Len(t, schedules, 1)
	assert.Equal(t, time.Date(2027, 1, 3, 2, 0, 0, 0, time.UTC), schedules[0].Next.UTC())
}

func TestANewerSchemaIsWorkedOnlyIfItSaysThatItMayBe(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	declare := func(version, oldest int) {
		f.sql(fmt.Sprintf(`CREATE OR REPLACE VIEW canaryq.compatibility AS SELECT %d AS version, %d AS oldest_binary`, version, oldest))
	}
	const newer = migrations.Latest + 1
	f.Exec(t, `INSERT INTO canaryq.schema_version (version_id, is_applied) VALUES ($1, true)`, newer)
	require.ErrorContains(t, f.db.CheckSchema(t.Context()), "upgrade canaryq", "the declaration is an older version's")
	declare(newer, newer)
	require.ErrorContains(t, f.db.CheckSchema(t.Context()), "upgrade canaryq")
	declare(newer, migrations.Latest)
	require.NoError(t, f.db.CheckSchema(t.Context()))
}

func TestMigrateRegeneratesEachCensus(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.addJobs(2)
	for _, damage := range []string{
		`UPDATE pg_proc SET prosrc = 'BEGIN jobs := 99; END' WHERE proname LIKE 'census%'`, `DROP FUNCTION canaryq.census_1`,
	} {
		f.sql(damage)
		require.NoError(t, testenv.Migrate(t.Context(), f.admin, admin.Roles{}))
		assert.Equal(t, health.Census{Taken: true, Jobs: 2}, f.look().Census)
		assert.Equal(t, f.owner,
			testenv.Scalar[string](t, f.Database, `SELECT proowner::regrole::text FROM pg_proc WHERE proname = 'census_1'`))
		assert.Zero(t, f.Count(t, `SELECT count(*) FROM pg_proc WHERE prosrc LIKE '%jobs := 99%'`))
	}
	f.sql(`DROP TABLE outbox`)
	require.NoError(t, testenv.Migrate(t.Context(), f.admin, admin.Roles{}), "one dropped table must not stop a deploy")
}

func TestAMappingFromANewerBinaryIsRefused(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.mappings WHERE (mapping ->> 'version')::int >= 1`))
	f.sql(`UPDATE canaryq.mappings SET mapping = mapping || '{"version": 999}'`)
	_, err := queues.Read(t.Context(), f.db, queueName)
	assert.Equal(t, queue.SchemaChanged, store.Classify(err).Cause)
	assert.ErrorContains(t, err, "upgrade canaryq")
}
