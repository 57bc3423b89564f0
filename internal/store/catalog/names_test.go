package catalog_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
)

func TestResolveReadsNamesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	f := setup(t, `CREATE TABLE public.jobs (); CREATE TABLE public."EmailJob" (); CREATE TABLE public."Twin" (); CREATE TABLE public.twin ();
		CREATE TABLE app.outbox (); CREATE TABLE app."a.b ""c" (); CREATE TABLE app.tasks (); CREATE TABLE auth.tasks ();
		CREATE TABLE public."Élan" ()`)
	db := f.Pool(t, f.worker)
	for typed, want := range map[string]string{
		"jobs":                  "public.jobs",
		"\uFEFF APP . Jobs\r\n": "app.jobs",
		`"app"."jobs"`:          "app.jobs",
		"EmailJob":              "public.EmailJob",
		"public.emailjob":       "public.EmailJob",
		"Élan":                  "public.Élan",
		"Twin":                  "public.Twin",
		"TWIN":                  "public.twin",
		"outbox":                "app.outbox",
		`app."a.b ""c"`:         `app.a.b "c`,
	} {
		table, err := catalog.Resolve(t.Context(), db, typed)
		require.NoError(t, err, typed)
		assert.Equal(t, want, table.String(), typed)
	}
	for _, typed := range []string{"", "nothing", `"emailjob"`, "auth.jobs", `"jobs`, "a.b.c", "\x1b[2J", "\xff"} {
		_, err := catalog.Resolve(t.Context(), db, typed)
		require.ErrorIs(t, err, doctor.ErrNotFound, typed)
		requirePrintable(t, err.Error())
	}
	_, err := catalog.Resolve(t.Context(), db, "tasks")
	require.ErrorContains(t, err, `name one of "app"."tasks", "auth"."tasks"`)

	role, err := catalog.ResolveRole(t.Context(), db, " "+strings.ToUpper(f.user))
	require.NoError(t, err)
	assert.Equal(t, f.user, role)
}

func TestAllAuditsTheSecuredTablesThatTheRoleCanUse(t *testing.T) {
	t.Parallel()
	f := setup(t, asPartitions+secured+`GRANT SELECT ON reds TO :worker; ALTER TABLE reds ENABLE ROW LEVEL SECURITY;
		CREATE TABLE lookup (id int); ALTER TABLE lookup ENABLE ROW LEVEL SECURITY; GRANT SELECT ON lookup TO :worker;
		CREATE TABLE private (id int); ALTER TABLE private ENABLE ROW LEVEL SECURITY`)
	checkup := examine(t, f.AdminURL, catalog.Request{All: true, Role: f.worker})
	require.Len(t, checkup.Reports, 2)
	assert.Contains(t, checkup.Reports[0].Explain(doctor.Policies), "cannot select and update every job in app.jobs")
	assert.Contains(t, checkup.Reports[1].Explain(doctor.Policies), "cannot select every job in app.lookup")
}
