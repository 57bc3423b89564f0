package adopt_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/testenv"
)

const tenants = `
	CREATE TABLE jobs (id int PRIMARY KEY, tenant text, status text DEFAULT 'pending', run_at timestamp);
	INSERT INTO jobs VALUES (0, 'a', 'pending'), (1, 'a', 'pending'), (2, 'b', 'pending'), (3, 'a', 'running'), (4, 'b', 'done');
	INSERT INTO jobs VALUES (5, 'a', 'pending', now() AT TIME ZONE 'UTC' + interval '1 hour')`

func TestCountsFollowScopeCanaryAndZone(t *testing.T) {
	f := setup(t)
	f.create(t, tenants)

	plan := f.plan(t, adopt.Options{})
	assert.Equal(t, new(3), plan.Due)
	assert.Equal(t, new(1), plan.Running)
	assert.Contains(t, said(plan), "--requeue-running")

	assert.Equal(t, new(1), f.plan(t, adopt.Options{Where: "tenant = 'a'", CanaryID: "0"}).Due)
	assert.Equal(t, new(4), f.plan(t, adopt.Options{Zone: "Asia/Tokyo"}).Due)
	assert.Equal(t, new(2), f.plan(t, adopt.Options{Due: "tenant = 'b'"}).Due)
}

func TestWhereIsOneQualifiedExpression(t *testing.T) {
	f := setup(t)
	f.create(t, tenants+`; CREATE TABLE paying (name text); CREATE FUNCTION home() RETURNS text IMMUTABLE RETURN 'a'`)

	for typed, stored := range map[string]string{
		"JOBS.tenant = home() -- ours":                    `(tenant = app.home())`,
		"tenant = ')' OR id = 1":                          `((tenant = ')'::text) OR (id = 1))`,
		"EXISTS (SELECT FROM paying WHERE name = tenant)": `(paying.name = jobs.tenant)`,
		"tenant IN (SELECT name FROM paying)":             `FROM app.paying`,
		"id IN (SELECT min(j.id) FROM jobs j)":            `FROM app.jobs j`,
	} {
		assert.Contains(t, f.plan(t, adopt.Options{Where: typed}).Mapping.Where, stored)
	}
	for _, typed := range []string{
		"tenant", "tenent = 'a'", "count(*) > 0", "true) OR (true", "true) WITH CHECK (true", "true /*", "id = $1", " ",
		"true); DELETE FROM app.paying; SELECT (1",
	} {
		_, err := f.prepare(t, adopt.Options{Where: typed})
		requireStop(t, err, "--where must be one boolean expression")
	}
}

func TestHiddenRowsAreNeitherUsedNorCounted(t *testing.T) {
	f := setup(t)
	f.create(t, tenants+`; ALTER TABLE jobs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY b ON jobs USING (tenant = 'b')`)

	plan := f.plan(t, adopt.Options{})
	assert.Equal(t, new(3), plan.Due, "a superuser sees past a forced policy")
	require.NotEmpty(t, plan.Fix, "the worker is blind")
	for _, sql := range plan.Fix {
		f.Exec(t, sql)
	}
	assert.Empty(t, f.plan(t, adopt.Options{}).Fix)

	f.adopter = testenv.Open(t, f.URL(f.owner))
	_, err := f.prepare(t, adopt.Options{})
	requireStop(t, err, "this role cannot see them all")
	plan = f.plan(t, adopt.Options{Done: "done"})
	assert.Nil(t, plan.Due)
	assert.Contains(t, said(plan), "counts of the rows were left out")
}

func TestASuperuserReadsAViewAsItsOwner(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE base (id int PRIMARY KEY, done boolean); INSERT INTO base VALUES (1, false);
		CREATE VIEW jobs AS SELECT * FROM base WHERE current_user = '`+f.owner+`'`)
	assert.Equal(t, new(1), f.plan(t, adopt.Options{}).Due)

	f.Exec(t, `CREATE OR REPLACE VIEW app.jobs AS SELECT * FROM app.base WHERE set_config('role', 'none', true) IS NOT NULL`)
	assert.Contains(t, said(f.plan(t, adopt.Options{})), `cannot set parameter "role"`, "the view cannot take back the superuser's rights")
}

func TestSlowRowsAreGivenUpOn(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE base (id int PRIMARY KEY, done boolean); INSERT INTO base VALUES (1, false);
		CREATE VIEW jobs AS SELECT * FROM base WHERE pg_sleep(600) IS NOT NULL`)
	plan := f.plan(t, adopt.Options{ScanTimeout: 500 * time.Millisecond})
	assert.Nil(t, plan.Due)
	assert.Contains(t, said(plan), "--scan-timeout")
}

func TestALargeTableIsSampledAndNoWaitingRowOrStatusIsMissed(t *testing.T) {
	f := setup(t)
	const rows = 80_000 // With few to a page, so that the table is large.
	f.create(t, fmt.Sprintf(`CREATE UNLOGGED TABLE jobs (id int PRIMARY KEY, status text DEFAULT 'pending', thaw bigint) WITH (fillfactor = 10);
		INSERT INTO jobs SELECT n, CASE n WHEN 7000 THEN 'pending' WHEN 8000 THEN 'pending' WHEN 9000 THEN 'held' ELSE 'done' END,
			CASE n WHEN 7000 THEN extract(epoch FROM now()) + 900 END FROM generate_series(1, %d) n;
		CREATE INDEX ON jobs (status); ANALYZE jobs`, rows))
	check := func() {
		_, err := f.prepare(t, adopt.Options{})
		requireStop(t, err, `"thaw" is a time, and it is in the future`)
		plan := f.plan(t, adopt.Options{Where: "jobs.id > 0", WaitFor: []string{"thaw"}, Accept: []string{"old-rows"}})
		assert.Contains(t, said(plan), "sample")
		assert.Equal(t, []string{"8000"}, plan.Next)
		assert.Equal(t, []string{"held"}, plan.Mapping.Status.Other)
	}
	check()

	// Without the index, each way to the values finds the rare one too.
	f.Exec(t, `DROP INDEX app.jobs_status_idx`)
	check()
	f.Exec(t, `ALTER TABLE app.jobs ADD CHECK (status IN ('pending', 'done', 'held'))`)
	check()
}
