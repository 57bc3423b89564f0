package store_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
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
	f.admin = testenv.Open(t, db.URL(migrator))
	var racing sync.WaitGroup
	for range 3 {
		racing.Go(func() {
			assert.NoError(t, testenv.Migrate(t.Context(), f.admin, admin.Roles{Workers: []string{f.worker}, Producers: []string{producer}}))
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
	require.NoError(t, testenv.Migrate(t.Context(), f.admin, admin.Roles{Workers: []string{f.worker}}))
	assert.Equal(t, 1, db.Count(t, `SELECT count(*) FROM canaryq.jobs, pg_class c WHERE state = 'canary' AND c.oid = jobs.tableoid AND relforcerowsecurity`))
}

func TestASchemaThatIsAbsentOrNewerIsRefused(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	superuser, roles := testenv.Open(t, db.AdminURL), admin.Roles{Workers: []string{db.Role(t, "worker")}}
	require.ErrorContains(t, superuser.CheckSchema(t.Context()), "not installed")
	require.ErrorContains(t, testenv.Migrate(t.Context(), superuser, admin.Roles{Workers: []string{`no"body`}}), "does not exist")
	require.NoError(t, testenv.Migrate(t.Context(), superuser, roles))
	require.NoError(t, superuser.CheckSchema(t.Context()))
	db.Exec(t, `INSERT INTO canaryq.schema_version (version_id, is_applied) VALUES ($1, true)`, migrations.Latest+1)
	require.ErrorContains(t, superuser.CheckSchema(t.Context()), "upgrade canaryq")
	require.ErrorContains(t, testenv.Migrate(t.Context(), superuser, roles), "upgrade canaryq")
}

func TestAPolicyOnTheMappingsIsAnErrorAndNotAnEmptyQueue(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.sql(`ALTER TABLE canaryq.mappings ENABLE ROW LEVEL SECURITY`)
	_, err := queues.Read(t.Context(), f.db, queueName)
	assert.ErrorContains(t, err, "row-level security")
}
