package catalog_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/audit"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestMissingGrantsAreCured(t *testing.T) {
	t.Parallel()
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
			t.Parallel()
			f := setup(t, c.sql)
			require.Contains(t, f.reach(t, f.worker, jobsTable, "true").Refusal, "permission denied")

			report := f.audit(t, audit.Target{Columns: c.columns})
			assert.Equal(t, audit.Error, worst(report))
			assert.Contains(t, report.Explain(audit.Grants), c.says)
			assert.Contains(t, report.Cure(audit.Grants), c.cure)

			f.Exec(t, report.Cure(audit.Grants))
			assert.Equal(t, all(9), f.reach(t, f.worker, jobsTable, "true"))
			assert.Empty(t, f.audit(t, audit.Target{Columns: c.columns}).Findings)
		})
	}
}

func TestFindingsWithoutACure(t *testing.T) {
	t.Parallel()
	const (
		function   = `CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NEW; END$$;`
		eachRow    = ` FOR EACH ROW EXECUTE FUNCTION pass();`
		someColumn = `REVOKE UPDATE ON jobs FROM :worker; GRANT UPDATE (status) ON jobs TO :worker`
	)
	for _, c := range []struct {
		name, sql string
		target    audit.Target
		severity  audit.Severity
		topic     audit.Topic
		says      string // Empty if there is nothing to say.
	}{
		{"trigger", function + `CREATE TRIGGER touch BEFORE UPDATE ON jobs` + eachRow, audit.Target{}, audit.Note, audit.Triggers, "trigger touch on app.jobs"},
		{"trigger on a partition", function + asPartitions + `CREATE TRIGGER touch BEFORE UPDATE ON reds` + eachRow,
			audit.Target{}, audit.Note, audit.Triggers, "trigger touch on app.jobs or its partitions"},
		{"trigger under a view", function + `CREATE TRIGGER touch BEFORE UPDATE ON jobs` + eachRow + asView, audit.Target{}, audit.Note, audit.Triggers, "app.base"},
		{"trigger on a view", function + asView + `CREATE TRIGGER divert INSTEAD OF UPDATE ON jobs` + eachRow, audit.Target{}, audit.Note, audit.Triggers, "divert"},
		{"triggers that cannot swallow an update", function + `CREATE TRIGGER a AFTER UPDATE ON jobs` + eachRow + `CREATE TRIGGER b BEFORE INSERT ON jobs` + eachRow +
			`CREATE TRIGGER c BEFORE UPDATE ON jobs` + eachRow + `ALTER TABLE jobs DISABLE TRIGGER c`, audit.Target{}, audit.Note, audit.Triggers, ""},
		{"instead rule", `CREATE RULE frozen AS ON UPDATE TO jobs DO INSTEAD NOTHING`, audit.Target{}, audit.Error, audit.Triggers, "rule frozen"},
		{"also rule", `CREATE RULE tell AS ON UPDATE TO jobs DO ALSO NOTIFY jobs`, audit.Target{}, audit.Error, audit.Triggers, "rule tell"},
		{"also rule, no queue", `CREATE RULE tell AS ON UPDATE TO jobs DO ALSO NOTIFY jobs`, audit.Target{Unmapped: true}, audit.Warning, audit.Triggers, "rule tell"},
		{"rule on a watched table", `CREATE RULE frozen AS ON UPDATE TO jobs DO INSTEAD NOTHING`, audit.Target{ReadOnly: true}, audit.Note, audit.Triggers, ""},
		{"plain view", asView, audit.Target{}, audit.Note, audit.Shape, ""},
		{"filtered view", asView + `CREATE OR REPLACE VIEW jobs AS SELECT * FROM base WHERE id > 1`, audit.Target{}, audit.Note, audit.Shape, "WHERE"},
		{"view that cannot be updated", asView + `CREATE OR REPLACE VIEW jobs AS SELECT DISTINCT * FROM base`, audit.Target{}, audit.Error, audit.Shape, "cannot update"},
		{"views in a cycle", asView + `CREATE VIEW back AS SELECT * FROM jobs; CREATE OR REPLACE VIEW jobs AS SELECT * FROM back`,
			audit.Target{}, audit.Error, audit.Shape, "cannot update"},
		{"stored copy", `ALTER TABLE jobs RENAME TO base; CREATE MATERIALIZED VIEW jobs AS TABLE base; GRANT SELECT ON jobs TO :worker`,
			audit.Target{ReadOnly: true}, audit.Warning, audit.Shape, "stored copy"},
		{"partitions", asPartitions, audit.Target{}, audit.Note, audit.Shape, "2 partitions"},
		{"dropped column", ``, audit.Target{Columns: []string{"status", "gone"}}, audit.Error, audit.Shape, "column gone"},
		{"view's owner lacks a grant", asView + `REVOKE UPDATE ON base FROM :other`, audit.Target{}, audit.Error, audit.Grants, "owner :other lacks UPDATE"},
		{"column grants that suffice", someColumn, audit.Target{Columns: []string{"status"}}, audit.Note, audit.Grants, ""},
		{"column grants that may suffice", someColumn, audit.Target{Unmapped: true}, audit.Warning, audit.Grants, "may not update columns id"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := setup(t, c.sql)
			report := f.audit(t, c.target)
			assert.Equal(t, c.severity, worst(report), report.Findings)
			assert.Equal(t, c.says == "", report.Explain(c.topic) == "", report.Findings)
			assert.Contains(t, report.Explain(c.topic), f.expand(c.says))
			assert.Empty(t, report.Cure(c.topic))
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
	target := audit.Target{Table: table, Columns: []string{"status", odd}, Scope: pgx.Identifier{odd}.Sanitize() + " = 0"}

	report := f.audit(t, target)
	requirePrintable(t, script(report))
	assert.NotContains(t, report.Explain(audit.Policies), "\n")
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
	conn, err := pgx.Connect(t.Context(), testenv.PgBouncer(t, f.Database, f.user)+"&default_query_exec_mode=exec")
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `CREATE TEMP TABLE pg_policy (); CREATE TEMP TABLE pg_class (); SET search_path = auth`)
	require.NoError(t, err)

	for role, want := range map[string]audit.Access{f.worker: full, f.other: context, "": context} {
		report, err := catalog.Audit(t.Context(), conn, audit.Target{Table: jobsTable, Role: role})
		require.NoError(t, err)
		assert.Equal(t, want, report.Update, role)
	}
	for _, target := range []audit.Target{{Table: jobsTable, Role: "nobody"}, {Table: mapping.Relation{Schema: "app", Name: "nothing"}}} {
		_, err = catalog.Audit(t.Context(), conn, target)
		assert.ErrorIs(t, err, audit.ErrNotFound)
	}
}
