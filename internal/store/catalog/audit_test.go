package catalog_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestMissingGrantsAreCured(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	const noUpdate = `REVOKE UPDATE ON jobs FROM :worker;`
	for _, c := range []struct {
		name, sql  string
		columns    []string
		says, cure string
	}{
		{"schema", `REVOKE USAGE ON SCHEMA app FROM PUBLIC`, nil, "USAGE of schema app", `GRANT USAGE ON SCHEMA "app"`},
		{"table", `REVOKE ALL ON jobs FROM :worker`, nil, "SELECT and UPDATE", `GRANT UPDATE ON "app"."jobs"`},
		{"written columns", noUpdate, []string{"status"}, "UPDATE", `GRANT UPDATE ("status") ON`},
		{"one column", noUpdate + `GRANT UPDATE (org) ON jobs TO :worker`, []string{"org", "status"}, "column status", `UPDATE ("status")`},
		{"under an invoker view", asView + `ALTER VIEW jobs SET (security_invoker); REVOKE ALL ON base FROM :worker`,
			[]string{"status"}, "app.base", `UPDATE ("status") ON "app"."base"`},
		{"a policy's lookup", open + members + restrictive + `USING (current_user = ':worker' OR org IN (SELECT m.org FROM members m))`,
			nil, "policy fence", `GRANT SELECT ("org") ON "app"."members"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := setupIn(t, db, c.sql)
			require.Contains(t, f.reach(t, f.worker, jobsTable, "true").Refusal, "permission denied")

			report := f.audit(t, doctor.Target{Columns: c.columns})
			assert.Equal(t, doctor.Error, worst(report))
			assert.Contains(t, report.Explain(doctor.Grants), c.says)
			assert.Contains(t, report.Fix(doctor.Grants), c.cure)

			f.Exec(t, report.Fix(doctor.Grants))
			assert.Equal(t, all(9), f.reach(t, f.worker, jobsTable, "true"))
			assert.Empty(t, f.audit(t, doctor.Target{Columns: c.columns}).Findings)
		})
	}
}

func TestFindingsWithoutACure(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	const (
		function   = `CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NEW; END$$;`
		eachRow    = ` FOR EACH ROW EXECUTE FUNCTION pass();`
		someColumn = `REVOKE UPDATE ON jobs FROM :worker; GRANT UPDATE (status) ON jobs TO :worker`
	)
	for _, c := range []struct {
		name, sql string
		target    doctor.Target
		severity  doctor.Severity
		topic     doctor.Topic
		says      string // Empty if there is nothing to say.
	}{
		{"trigger", function + `CREATE TRIGGER touch BEFORE UPDATE ON jobs` + eachRow, doctor.Target{}, doctor.Note, doctor.Triggers, "trigger touch on app.jobs"},
		{"trigger on a partition", function + asPartitions + `CREATE TRIGGER touch BEFORE UPDATE ON reds` + eachRow,
			doctor.Target{}, doctor.Note, doctor.Triggers, "trigger touch on app.jobs or its partitions"},
		{"trigger under a view", function + `CREATE TRIGGER touch BEFORE UPDATE ON jobs` + eachRow + asView, doctor.Target{}, doctor.Note, doctor.Triggers, "app.base"},
		{"trigger on a view", function + asView + `CREATE TRIGGER divert INSTEAD OF UPDATE ON jobs` + eachRow, doctor.Target{}, doctor.Note, doctor.Triggers, "divert"},
		{"triggers that cannot swallow an update", function + `CREATE TRIGGER a AFTER UPDATE ON jobs` + eachRow + `CREATE TRIGGER b BEFORE INSERT ON jobs` + eachRow +
			`CREATE TRIGGER c BEFORE UPDATE ON jobs` + eachRow + `ALTER TABLE jobs DISABLE TRIGGER c`, doctor.Target{}, doctor.Note, doctor.Triggers, ""},
		{"instead rule", `CREATE RULE frozen AS ON UPDATE TO jobs DO INSTEAD NOTHING`, doctor.Target{}, doctor.Error, doctor.Triggers, "rule frozen"},
		{"also rule", `CREATE RULE tell AS ON UPDATE TO jobs DO ALSO NOTIFY jobs`, doctor.Target{}, doctor.Error, doctor.Triggers, "rule tell"},
		{"also rule, no queue", `CREATE RULE tell AS ON UPDATE TO jobs DO ALSO NOTIFY jobs`, doctor.Target{Unmapped: true}, doctor.Warning, doctor.Triggers, "rule tell"},
		{"rule on a watched table", `CREATE RULE frozen AS ON UPDATE TO jobs DO INSTEAD NOTHING`, doctor.Target{ReadOnly: true}, doctor.Note, doctor.Triggers, ""},
		{"plain view", asView, doctor.Target{}, doctor.Note, doctor.Shape, ""},
		{"filtered view", asView + `CREATE OR REPLACE VIEW jobs AS SELECT * FROM base WHERE id > 1`, doctor.Target{}, doctor.Note, doctor.Shape, "WHERE"},
		{"view that cannot be updated", asView + `CREATE OR REPLACE VIEW jobs AS SELECT DISTINCT * FROM base`, doctor.Target{}, doctor.Error, doctor.Shape, "cannot update"},
		{"views in a cycle", asView + `CREATE VIEW back AS SELECT * FROM jobs; CREATE OR REPLACE VIEW jobs AS SELECT * FROM back`,
			doctor.Target{}, doctor.Error, doctor.Shape, "cannot update"},
		{"stored copy", `ALTER TABLE jobs RENAME TO base; CREATE MATERIALIZED VIEW jobs AS TABLE base; GRANT SELECT ON jobs TO :worker`,
			doctor.Target{ReadOnly: true}, doctor.Warning, doctor.Shape, "stored copy"},
		{"partitions", asPartitions, doctor.Target{}, doctor.Note, doctor.Shape, "2 partitions"},
		{"dropped column", ``, doctor.Target{Columns: []string{"status", "gone"}}, doctor.Error, doctor.Shape, "column gone"},
		{"view's owner lacks a grant", asView + `REVOKE UPDATE ON base FROM :other`, doctor.Target{}, doctor.Error, doctor.Grants, "owner :other lacks UPDATE"},
		{"column grants that suffice", someColumn, doctor.Target{Columns: []string{"status"}}, doctor.Note, doctor.Grants, ""},
		{"column grants that may suffice", someColumn, doctor.Target{Unmapped: true}, doctor.Warning, doctor.Grants, "may not update columns id"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := setupIn(t, db, c.sql)
			report := f.audit(t, c.target)
			assert.Equal(t, c.severity, worst(report), report.Findings)
			assert.Equal(t, c.says == "", report.Explain(c.topic) == "", report.Findings)
			assert.Contains(t, report.Explain(c.topic), f.expand(c.says))
			assert.Empty(t, report.Fix(c.topic))
		})
	}
}

func TestOddNamesStayNames(t *testing.T) {
	t.Parallel()
	const odd = "a\"b'c\\d\n\x1b[31m$do$$sql$ :x %s\u202e;--"
	f := setup(t, "")
	table := mapping.Relation{Schema: odd, Name: odd}
	f.worker = f.worker[len(f.worker)-8:] + odd
	f.Exec(t, strings.NewReplacer("ODD", pgx.Identifier{odd}.Sanitize(), "WORKER", pgx.Identifier{f.worker}.Sanitize()).Replace(f.expand(`
		CREATE ROLE WORKER LOGIN ROLE :other; CREATE SCHEMA ODD; GRANT USAGE ON SCHEMA ODD TO :user, :other;
		CREATE TABLE ODD.ODD AS SELECT *, 0 AS ODD FROM app.jobs; GRANT SELECT, UPDATE ON ODD.ODD TO :user, :other;
		ALTER TABLE ODD.ODD ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own_rows ON ODD.ODD USING (org = auth.uid());
		CREATE POLICY ODD ON ODD.ODD AS RESTRICTIVE USING (ODD = 0 AND org = auth.uid() AND org <> E'it''s\n\\');`)))
	before := f.bystanders(t, table)
	target := doctor.Target{Table: table, Columns: []string{"status", odd}, Scope: pgx.Identifier{odd}.Sanitize() + " = 0"}

	report := f.audit(t, target)
	requirePrintable(t, script(report))
	assert.NotContains(t, report.Explain(doctor.Policies), "\n")
	assert.Contains(t, script(report), "also pass to its member "+f.other)

	psql := exec.CommandContext(t.Context(), testenv.Program(t, "psql"), "-X", "-v", "ON_ERROR_STOP=1", f.AdminURL)
	psql.Stdin = strings.NewReader(script(report))
	output, err := psql.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, all(9), f.reach(t, f.worker, table, "true"))
	assert.Equal(t, before, f.bystanders(t, table))
	assert.Empty(t, f.audit(t, target).Findings)
}

func TestAuditOfAnotherRoleThroughAPooler(t *testing.T) {
	t.Parallel()
	f := setup(t, open)
	db := testenv.Open(t, testenv.PgBouncer(t, f.Database, f.user))
	require.NoError(t, db.Tx(t.Context(), func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), `CREATE TEMP TABLE pg_policy (); CREATE TEMP TABLE pg_class (); SET search_path = auth`)
		return err
	}))

	for role, want := range map[string]doctor.Access{f.worker: full, f.other: context, "": context} {
		report, err := catalog.Audit(t.Context(), db, doctor.Target{Table: jobsTable, Role: role})
		require.NoError(t, err)
		assert.Equal(t, want, report.Update, role)
	}
	for _, target := range []doctor.Target{{Table: jobsTable, Role: "nobody"}, {Table: mapping.Relation{Schema: "app", Name: "nothing"}}} {
		_, err := catalog.Audit(t.Context(), db, target)
		assert.ErrorIs(t, err, doctor.ErrNotFound)
	}
}

func TestALibrarysOtherTablesAreAuditedOnlyWhereTheyMayStopIt(t *testing.T) {
	t.Parallel()
	f := setup(t, asPartitions+`CREATE TABLE plain (id int); CREATE TABLE closed (id int); CREATE TABLE peers (id int);
		GRANT SELECT, UPDATE ON reds, rest, plain, peers TO :worker;
		ALTER TABLE reds ENABLE ROW LEVEL SECURITY; ALTER TABLE peers ENABLE ROW LEVEL SECURITY`)
	target := doctor.Target{Watched: true}
	for _, name := range []string{"peers", "plain", "jobs", "dropped", "closed"} {
		target.Needs.Tables = append(target.Needs.Tables, mapping.Relation{Schema: "app", Name: name})
	}
	assert.Equal(t, []string{"app.peers"}, f.audit(t, target).Blinded)

	target.Needs.Partitions = true
	report := f.audit(t, target)
	assert.Equal(t, []string{"app.peers", "app.reds"}, report.Blinded)
	assert.Equal(t, []string{"Row-level security is off on app.jobs.", "Row-level security is off on app.closed."}, report.Reasons)
	assert.Contains(t, script(report), "-- warning: Role "+f.worker+" lacks SELECT for app.closed.")
}
