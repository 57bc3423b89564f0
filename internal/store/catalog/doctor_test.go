package catalog_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/testenv"
)

func canaryq(t *testing.T, url string, args ...string) testenv.Result {
	t.Helper()
	return testenv.Run(t, testenv.Env{"CANARYQ_DATABASE_URL": url}, args...)
}

func TestDoctorWithNothingInstalled(t *testing.T) {
	t.Parallel()
	f := setup(t, perUser+`ALTER ROLE :worker SET default_transaction_read_only = on`)
	runDoctor := func(args ...string) testenv.Result {
		return canaryq(t, f.URL(f.worker), append([]string{"doctor"}, args...)...)
	}

	blind := runDoctor("--table", "Jobs")
	assert.Equal(t, 1, blind.Code)
	assert.Contains(t, blind.Stdout, "own_rows")

	var parsed doctor.Checkup
	require.NoError(t, json.Unmarshal([]byte(runDoctor("--all", "--json").Stdout), &parsed))
	require.Len(t, parsed.Reports, 1)
	assert.Equal(t, doctor.NeedsContext, parsed.Reports[0].Read)

	cure := canaryq(t, f.URL(f.user), "doctor", "--table", "app.jobs", "--role", f.worker, "--sql").Stdout
	assert.Contains(t, cure, "--   ALTER ROLE")
	f.Exec(t, cure)
	assert.Equal(t, 0, runDoctor("--table", "jobs", "--strict").Code)

	f.Exec(t, `GRANT SELECT ON app.jobs TO PUBLIC; CREATE POLICY anyone ON app.jobs FOR SELECT USING (true)`)
	assert.Equal(t, 0, runDoctor("--table", "jobs").Code)
	assert.Equal(t, 1, runDoctor("--table", "jobs", "--strict").Code)

	for args, want := range map[string]testenv.Result{
		"":                    {Code: 1, Stderr: "--table"},
		"--table nothing":     {Code: 1, Stderr: "table nothing does not exist"},
		"--all --role nobody": {Code: 1, Stderr: "role nobody does not exist"},
		"--table=":            {Code: 2, Stderr: "--table is empty"},
		"--table jobs --all":  {Code: 2, Stderr: "all"},
		"--all --json --sql":  {Code: 2, Stderr: "sql"},
	} {
		got := runDoctor(strings.Fields(args)...)
		assert.Equal(t, want.Code, got.Code, args)
		assert.Contains(t, got.Stderr, want.Stderr, args)
		assert.Empty(t, got.Stdout, args)
	}
}

func TestDoctorAuditsTheConfiguredQueue(t *testing.T) {
	t.Parallel()
	f := setup(t, apiRoles)
	migrated := canaryq(t, f.AdminURL, "migrate", "--worker-role", f.worker)
	require.Equal(t, 0, migrated.Code, migrated.Stderr)
	healthy := canaryq(t, f.URL(f.worker), "doctor", "--strict")
	require.Equal(t, 0, healthy.Code, healthy)

	f.Exec(t, `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`)
	blind := canaryq(t, f.URL(f.worker), "doctor", "--sql")
	require.Equal(t, 1, blind.Code)
	assert.Contains(t, blind.Stdout, "FOR DELETE")
	f.Exec(t, blind.Stdout)
	assert.Equal(t, 0, canaryq(t, f.URL(f.worker), "doctor", "--strict").Code)

	f.Exec(t, `ALTER TABLE canaryq.jobs DISABLE ROW LEVEL SECURITY;
		GRANT USAGE ON SCHEMA canaryq TO anon; GRANT SELECT ON canaryq.jobs, canaryq.pauses TO anon`)
	exposed := canaryq(t, f.URL(f.worker), "doctor")
	assert.Equal(t, 0, exposed.Code)
	assert.Equal(t, 1, strings.Count(exposed.Stdout, "any row of canaryq.jobs"))
	assert.Contains(t, exposed.Stdout, "any row of canaryq.pauses")
}

func TestDoctorDoesNotHangBehindAMigration(t *testing.T) {
	t.Parallel()
	f := setup(t, open)
	migration, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer migration.Rollback(t.Context())
	_, err = migration.Exec(t.Context(), `LOCK app.jobs`)
	require.NoError(t, err)

	got := canaryq(t, f.URL(f.worker), "doctor", "--table", "jobs")
	assert.Equal(t, 1, got.Code)
	assert.Contains(t, got.Stderr, "exclusive lock")
}
