package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/testenv"
)

// Roles belong to the cluster, so parallel tests race to create these.
const apiRoles = `DO $$BEGIN CREATE ROLE anon; CREATE ROLE authenticated;
	EXCEPTION WHEN duplicate_object OR unique_violation THEN END$$;`

func TestExposureOfAJobTable(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	const peek = `CREATE VIEW peek AS TABLE jobs; GRANT SELECT ON peek TO anon;`
	for _, c := range []struct{ name, sql, says string }{
		{"no security", `GRANT SELECT, DELETE ON jobs TO anon, authenticated`, "Roles anon and authenticated can select and delete any row of app.jobs."},
		{"public", `GRANT SELECT (org) ON jobs TO PUBLIC`, "Every role (PUBLIC) can select any row of app.jobs."},
		{"open policy", open + `GRANT ALL ON jobs TO anon; CREATE POLICY p ON jobs FOR INSERT WITH CHECK (true)`, "Role anon can insert any row of app.jobs."},
		{"partition", asPartitions + open + `GRANT SELECT ON jobs, reds TO anon`, "Role anon can select any row of app.reds."},
		{"view over it", open + peek, "Role anon can select any row of app.peek."},
		{"invoker view over it", open + peek + `ALTER VIEW peek SET (security_invoker); GRANT SELECT ON jobs TO anon`, ""},
		{"guarded", open + `GRANT ALL ON jobs TO anon, authenticated`, ""},
		{"closed schema", `GRANT ALL ON jobs TO anon; REVOKE USAGE ON SCHEMA app FROM PUBLIC; GRANT USAGE ON SCHEMA app TO :worker`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := setupIn(t, db, apiRoles+c.sql)
			report := f.audit(t, doctor.Target{})
			assert.Equal(t, c.says, report.Explain(doctor.Exposure))
			assert.Equal(t, c.says != "" && c.name != "open policy", worst(report) == doctor.Error, "only inserting may be meant")

			f.Exec(t, script(report))
			assert.Equal(t, report, f.audit(t, doctor.Target{}), "the script revokes nothing")
			f.Exec(t, report.Fix(doctor.Exposure))
			assert.Empty(t, f.audit(t, doctor.Target{}).Explain(doctor.Exposure))
		})
	}
}

func TestExposureOfOwnSchema(t *testing.T) {
	t.Parallel()
	f := setup(t, apiRoles)
	exposed := func() []doctor.Finding { return examine(t, f.URL(f.worker), catalog.Request{}).Exposure }
	assert.Empty(t, exposed(), "nothing is installed")

	f.Exec(t, `CREATE SCHEMA canaryq; CREATE TABLE canaryq.queues (id serial);
		CREATE FUNCTION canaryq.census(text) RETURNS int SECURITY DEFINER RETURN 1;
		CREATE FUNCTION canaryq.harmless() RETURNS int RETURN 1;
		GRANT SELECT ON canaryq.queues, canaryq.queues_id_seq TO anon`)
	assert.Empty(t, exposed(), "the schema is closed")

	f.Exec(t, `GRANT USAGE ON SCHEMA canaryq TO PUBLIC`)
	var messages []string
	for _, finding := range exposed() {
		messages = append(messages, finding.Message)
		f.Exec(t, finding.SQL[0])
	}
	assert.Equal(t, []string{
		"Role anon can select any row of canaryq.queues.",
		"Every role (PUBLIC) can call function canaryq.census, which runs with its owner's rights.",
		"Role anon can use sequence canaryq.queues_id_seq.",
	}, messages)
	assert.Empty(t, exposed())
}
