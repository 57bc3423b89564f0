package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/testenv"
)

func runAs(t *testing.T, url string, args ...string) testenv.Result {
	t.Helper()
	return testenv.Run(t, testenv.Env{"CANARYQ_DATABASE_URL": url}, args...)
}

func TestDoctorWithNothingInstalled(t *testing.T) {
	f := newAdoptFixture(t)
	f.db.Exec(t, `ALTER ROLE `+f.worker+` SET default_transaction_read_only = on`)
	runDoctor := func(args ...string) testenv.Result {
		return runAs(t, f.db.URL(f.worker), append([]string{"doctor"}, args...)...)
	}

	blind := runDoctor("--table", "Mails")
	assert.Equal(t, 1, blind.Code)
	assert.Contains(t, blind.Stdout, "policy own ")

	var parsed doctor.Checkup
	require.NoError(t, json.Unmarshal([]byte(runDoctor("--all", "--json").Stdout), &parsed))
	require.Len(t, parsed.Reports, 1)
	assert.Equal(t, doctor.NeedsContext, parsed.Reports[0].Read)

	cure := runAs(t, f.db.URL(f.db.Role(t, "user")), "doctor", "--table", "mails", "--role", f.worker, "--sql").Stdout
	assert.Contains(t, cure, "--   ALTER ROLE")
	f.db.Exec(t, cure)
	assert.Equal(t, 0, runDoctor("--table", "mails", "--strict").Code)

	f.db.Exec(t, `GRANT SELECT ON mails TO PUBLIC; CREATE POLICY anyone ON mails FOR SELECT USING (true)`)
	assert.Equal(t, 0, runDoctor("--table", "mails").Code)
	assert.Equal(t, 1, runDoctor("--table", "mails", "--strict").Code)

	for args, want := range map[string]testenv.Result{
		"":                    {Code: 1, Stderr: "--table"},
		"--table nothing":     {Code: 1, Stderr: "table nothing does not exist"},
		"--all --role nobody": {Code: 1, Stderr: "role nobody does not exist"},
		"--table=":            {Code: 2, Stderr: "--table is empty"},
		"--table mails --all": {Code: 2, Stderr: "all"},
		"--all --json --sql":  {Code: 2, Stderr: "sql"},
	} {
		got := runDoctor(strings.Fields(args)...)
		assert.Equal(t, want.Code, got.Code, args)
		assert.Contains(t, got.Stderr, want.Stderr, args)
		if strings.Contains(args, "--json") {
			assert.Contains(t, got.Stdout, `"error"`, args)
		} else {
			assert.Empty(t, got.Stdout, args)
		}
	}
}

func TestDoctorAuditsTheConfiguredQueue(t *testing.T) {
	f := newAdoptFixture(t)
	f.db.Exec(t, createAnon)
	migrated := runAs(t, f.db.AdminURL, "migrate", "--worker-role", f.worker)
	require.Equal(t, 0, migrated.Code, migrated.Stderr)
	healthy := runAs(t, f.db.URL(f.worker), "doctor", "--strict")
	require.Equal(t, 0, healthy.Code, healthy)

	f.db.Exec(t, `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`)
	blind := runAs(t, f.db.URL(f.worker), "doctor", "--sql")
	require.Equal(t, 1, blind.Code)
	assert.Contains(t, blind.Stdout, "FOR DELETE")
	f.db.Exec(t, blind.Stdout)
	assert.Equal(t, 0, runAs(t, f.db.URL(f.worker), "doctor", "--strict").Code)

	f.db.Exec(t, `ALTER TABLE canaryq.jobs DISABLE ROW LEVEL SECURITY;
		GRANT USAGE ON SCHEMA canaryq TO anon; GRANT SELECT ON canaryq.jobs, canaryq.pauses TO anon`)
	exposed := runAs(t, f.db.URL(f.worker), "doctor")
	assert.Equal(t, 1, exposed.Code)
	assert.Equal(t, 1, strings.Count(exposed.Stdout, "any row of canaryq.jobs"))
	assert.Contains(t, exposed.Stdout, "any row of canaryq.pauses")
}

func TestDoctorDoesNotHangBehindAMigration(t *testing.T) {
	f := newAdoptFixture(t)
	migration, err := f.db.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer migration.Rollback(t.Context())
	_, err = migration.Exec(t.Context(), `LOCK mails`)
	require.NoError(t, err)

	got := runAs(t, f.db.URL(f.worker), "doctor", "--table", "mails")
	assert.Equal(t, 1, got.Code)
	assert.Contains(t, got.Stderr, "exclusive lock")
}
