package store_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/migrations"
)

func (f *fixture) refuses(role string, statements ...string) {
	f.t.Helper()
	pool := f.Pool(f.t, role)
	for _, statement := range statements {
		_, err := pool.Exec(f.t.Context(), f.expand(statement))
		assert.ErrorContains(f.t, err, "42501", statement)
	}
}

func TestTheCensusGivesAwayOnlyCountsAndOnlyToTheWorker(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.addJobs(3)
	stranger := f.Role(t, "stranger")
	f.sql(`ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; GRANT USAGE ON SCHEMA canaryq TO ` + stranger)

	const ownCensus, census = `SELECT canaryq.census('q', 9, NULL, true)::text`, `SELECT canaryq.census_1('q', 9, NULL, true)::text`
	f.refuses(stranger, ownCensus, census, `SELECT canaryq.enqueue('x')`, `TABLE canaryq.jobs`)
	var answer string
	require.NoError(t, f.Pool(t, f.worker).QueryRow(t.Context(), census).Scan(&answer))
	assert.Equal(t, "(3,f,1)", answer)
	f.refuses(f.worker, `UPDATE canaryq.mappings SET mapping = '{}'`, `DELETE FROM canaryq.mappings`, `CREATE TABLE canaryq.mine ()`,
		`ALTER FUNCTION canaryq.census_1 RESET ALL`)

	assert.Equal(t, f.owner, testenv.Scalar[string](t, f.Database, `SELECT pg_get_userbyid(proowner)::text FROM pg_proc WHERE proname = 'census_1'`))
	f.refuses(f.owner, `TABLE canaryq.jobs`, `TABLE canaryq.leases`, `CREATE TABLE canaryq.mine ()`)
}

func TestTheCensusNeverReadsATableThatChangedHands(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		require.True(t, f.look().Census.Taken)
		f.sql(`ALTER TABLE {table} OWNER TO {worker}`)
		assert.False(t, f.look().Census.Taken)
	})
}

func TestAnOrdinaryRoleCanMigrateAndDefaultPrivilegesAreTakenBack(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	f := &fixture{Database: db, shape: outbox, t: t, worker: db.Role(t, "worker"), owner: db.Role(t, "owner")}
	migrator, producer, anon := db.Role(t, "migrator"), db.Role(t, "producer"), db.Role(t, "anon")
	f.sql(`GRANT CREATE ON DATABASE ` + db.Name + ` TO ` + migrator + `;` + outbox.create + `;
		ALTER TABLE outbox OWNER TO {owner}; GRANT SELECT, UPDATE ON outbox TO {worker}`)
	for _, objects := range []string{"TABLES", "FUNCTIONS", "SEQUENCES", "SCHEMAS"} {
		f.sql(`ALTER DEFAULT PRIVILEGES FOR ROLE ` + migrator + ` GRANT ALL ON ` + objects + ` TO {worker}, ` + anon)
	}
	f.admin = open(t, db.URL(migrator))
	var racing sync.WaitGroup
	for range 3 {
		racing.Go(func() {
			assert.NoError(t, admin.Migrate(t.Context(), f.admin, admin.Roles{Workers: []string{f.worker}, Producers: []string{producer}}))
		})
	}
	racing.Wait()

	adoption := admin.Adoption{Queue: queueName, WorkerRole: f.worker, Mapping: outbox.mapping}
	require.ErrorContains(t, admin.Adopt(t.Context(), f.admin, adoption), "member of that role")
	f.sql(`GRANT {owner} TO ` + migrator)
	require.NoError(t, admin.Adopt(t.Context(), f.admin, adoption))
	require.NoError(t, admin.Adopt(t.Context(), f.admin, adoption))
	f.connect(db.URL(f.worker))
	assert.Equal(t, recorded, f.finish(f.claimOne(), store.Done, 0))
	assert.True(t, f.look().Census.Taken)

	f.refuses(f.worker, `DELETE FROM canaryq.mappings`, `DELETE FROM canaryq.schema_version`, `TRUNCATE canaryq.jobs`)
	f.refuses(producer, `TABLE canaryq.jobs`)
	_, err := db.Pool(t, producer).Exec(t.Context(), `SELECT canaryq.enqueue('x')`)
	require.NoError(t, err)
	assert.Zero(t, db.Count(t, `SELECT count(*) FROM pg_shdepend WHERE refobjid = $1::regrole AND classid <> 'pg_default_acl'::regclass`, anon))

	f.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; TRUNCATE canaryq.jobs`)
	require.NoError(t, admin.Migrate(t.Context(), f.admin, admin.Roles{Workers: []string{f.worker}}))
	assert.Equal(t, 1, db.Count(t, `SELECT count(*) FROM canaryq.jobs, pg_class c WHERE state = 'canary' AND c.oid = jobs.tableoid AND relforcerowsecurity`))
}

func TestASchemaThatIsAbsentOrNewerIsRefused(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	superuser, roles := open(t, db.AdminURL), admin.Roles{Workers: []string{db.Role(t, "worker")}}
	require.ErrorContains(t, superuser.CheckSchema(t.Context()), "not installed")
	require.ErrorContains(t, admin.Migrate(t.Context(), superuser, admin.Roles{Workers: []string{`no"body`}}), "does not exist")
	require.NoError(t, admin.Migrate(t.Context(), superuser, roles))
	require.NoError(t, superuser.CheckSchema(t.Context()))
	db.Exec(t, `INSERT INTO canaryq.schema_version (version_id, is_applied) VALUES ($1, true)`, migrations.Latest+1)
	require.ErrorContains(t, superuser.CheckSchema(t.Context()), "upgrade canaryq")
	require.ErrorContains(t, admin.Migrate(t.Context(), superuser, roles), "upgrade canaryq")
}

func TestAPolicyOnTheMappingsIsAnErrorAndNotAnEmptyQueue(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.sql(`ALTER TABLE canaryq.mappings ENABLE ROW LEVEL SECURITY`)
	_, err := queues.Read(t.Context(), f.db, queueName)
	assert.ErrorContains(t, err, "row-level security")
}

func TestRetentionTakesOnlyWhatHasOutlivedIt(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`INSERT INTO canaryq.jobs (queue, kind, state, finished_at) SELECT 'q', 'old', 'done', now() - interval '2 days' FROM generate_series(1, 1500);
		INSERT INTO canaryq.jobs (queue, kind, state, finished_at) VALUES ('q', 'old', 'dead', now() - interval '31 days'),
			('q', 'old', 'cancelled', now() - interval '31 days'), ('q', 'kept', 'dead', now() - interval '2 days'),
			('q', 'kept', 'done', now()), ('q', 'kept', 'ready', NULL), ('other', 'kept', 'done', now() - interval '2 days')`)
	keep := store.Retention{Done: 24 * time.Hour, Dead: 30 * 24 * time.Hour}
	f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY r ON {table} FOR SELECT USING (true); CREATE POLICY w ON {table} FOR UPDATE USING (true)`)
	_, err := f.jobs.Pruner(keep).Next(t.Context())
	require.ErrorIs(t, err, store.ErrDeletesLost)
	f.sql(`CREATE POLICY d ON {table} FOR DELETE USING (true)`)
	pruner := f.jobs.Pruner(keep)
	for _, wantMore := range []bool{true, false} {
		more, err := pruner.Next(t.Context())
		require.NoError(t, err)
		assert.Equal(t, wantMore, more)
	}
	assert.Equal(t, []int{0, 4, 1}, []int{f.count("kind = 'old'"), f.count("kind = 'kept'"), f.count("state = 'canary'")})
}

func TestRetentionReadsNothingTwiceInOnePass(t *testing.T) {
	t.Parallel()
	for table, insert := range map[string]string{
		"jobs":   `(queue, kind, state, finished_at) SELECT 'q', 'x', (ARRAY['done', 'dead'])[n % 2 + 1], at`,
		"leases": `(queue, job_id, attempts, dead_at) SELECT 'q', to_char(n, 'FM0000'), 1, at`,
		"ticks":  `(queue, tick, at) SELECT 'q', n, at`,
	} {
		f := setup(t, own)
		add := func(first, last int) {
			f.Exec(t, `INSERT INTO canaryq.`+table+insert+
				` FROM generate_series($1::integer, $2) n, LATERAL (SELECT '2000-01-01Z'::timestamptz + n * interval '1 s') t (at)`, first, last)
		}
		leftBy := func(pruner *store.Pruner) int {
			for more := true; more; {
				var err error
				more, err = pruner.Next(t.Context())
				require.NoError(t, err)
			}
			return f.Count(t, `SELECT count(*) FROM canaryq.`+table+` WHERE queue = 'q'`)
		}
		tables := map[string]store.Table{"jobs": f.jobs, "ticks": f.jobs, "leases": adopted.New(f.db, queueName, 0, mapping.Mapping{Watch: true})}
		keep := store.Retention{Done: time.Hour, Dead: time.Hour}
		add(2, 2500)
		pass := tables[table].Pruner(keep)
		_, err := pass.Next(t.Context())
		require.NoError(t, err)
		add(0, 1)
		assert.Equal(t, 2, leftBy(pass), table)
		assert.Zero(t, leftBy(tables[table].Pruner(keep)), table)
	}
}
