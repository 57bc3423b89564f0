package catalog_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
)

const (
	full, some, context, none = doctor.Full, doctor.Conditional, doctor.NeedsContext, doctor.None

	red         = `org = 'red'`
	restrictive = `CREATE POLICY fence ON jobs AS RESTRICTIVE `
	members     = `CREATE TABLE members (login text, org text, salary int); INSERT INTO members VALUES ('red', 'red');
		GRANT SELECT ON members TO :user;`
	policiesSQL = `SELECT coalesce(string_agg(p::text, ' ' ORDER BY policyname), '') FROM pg_policies p`
)

func TestCureOpensTheTableToTheWorkerAlone(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	for _, c := range []struct {
		name, sql, scope string
		read, update     doctor.Access
		says             string
	}{
		{"no policy", secured, "", none, none, "no permissive policy gives it SELECT and UPDATE"},
		{"false", secured + `CREATE POLICY shut ON jobs USING (false)`, "", none, none, "policy shut lets no row"},
		{"per user", perUser, "", context, context, "policy own_rows needs a request's context"},
		{"per user in a subquery", secured + `CREATE POLICY p ON jobs USING (org = (SELECT auth.uid()))`, "", context, context, "policy p"},
		{"context behind a function", secured + `CREATE FUNCTION my_org() RETURNS text LANGUAGE plpgsql STABLE
			AS $$BEGIN RETURN current_setting('app.org'); END$$; CREATE POLICY p ON jobs USING (org = my_org())`, "", context, context, "context"},
		{"policy for another role", secured + `CREATE POLICY p ON jobs TO :user USING (true)`, "", none, none, "no permissive policy"},
		{"policy for a group, not inherited", secured + `ALTER ROLE :worker NOINHERIT; GRANT :other TO :worker;
			CREATE POLICY p ON jobs TO :other USING (true)`, "", none, none, "no permissive policy"},
		{"member of a BYPASSRLS role", perUser + `ALTER ROLE :other BYPASSRLS; GRANT :other TO :worker`,
			"", context, context, "member of :other, but membership does not pass on BYPASSRLS"},
		{"forced on the owner", perUser + `ALTER TABLE jobs OWNER TO :worker, FORCE ROW LEVEL SECURITY`, "", context, context, "FORCE"},
		{"select only", secured + `CREATE POLICY p ON jobs FOR SELECT USING (true)`, "", full, none, "gives it UPDATE"},
		{"update only", secured + `CREATE POLICY p ON jobs FOR UPDATE TO :worker USING (true)`, "", none, none, "gives it SELECT"},
		{"check only", secured + `CREATE POLICY p ON jobs WITH CHECK (true)`, "", none, none, "no permissive policy"},
		{"one tenant hidden", secured + `CREATE POLICY p ON jobs USING (org <> 'blue')`, "", some, some, "only some rows"},
		{"one row let through", secured + `CREATE POLICY p ON jobs USING (id = 1 OR org = auth.uid())`, "", some, some, "policy p"},
		{"completion hidden", secured + `CREATE POLICY r ON jobs FOR SELECT USING (true);
			CREATE POLICY u ON jobs FOR UPDATE USING (status = 'new') WITH CHECK (true)`, "", full, some, "policy u lets"},
		{"completion refused", secured + `CREATE POLICY p ON jobs USING (true) WITH CHECK (status <> 'done')`, "", full, some, "cannot update"},
		{"true inside a string", secured + `CREATE POLICY p ON jobs USING (org = ') OR true OR (')`, "", some, some, "policy p"},
		{"column named true", secured + `ALTER TABLE jobs ADD "true" bool; CREATE POLICY p ON jobs USING ("true")`, "", some, some, "policy p"},
		{"another current_user", secured + `CREATE POLICY p ON jobs USING (current_user = ':user')`, "", none, none, "policy p"},

		{"restrictive", open + restrictive + `USING (org = auth.uid())`, "", context, context, "restrictive policy fence"},
		{"restrictive alone", secured + restrictive + `USING (true)`, "", none, none, "no permissive policy"},
		{"restrictive check", open + restrictive + `FOR UPDATE WITH CHECK (status <> 'done')`, "", full, some, "fence"},
		{"restrictive with both clauses", perUser + restrictive + `USING (id > 3) WITH CHECK (status = 'new')`, "", context, context, "fence"},
		{"restrictive that raises", open + restrictive + `USING (org = current_setting('app.org'))`, "", context, context, "fence"},
		{"restrictive with a lookup", open + members + restrictive + `USING (org IN (SELECT m.org FROM members m WHERE login = auth.uid()))`,
			"", context, context, "fence"},
		{"restrictive with a private function", open + `REVOKE ALL ON FUNCTION auth.uid FROM PUBLIC; GRANT ALL ON FUNCTION auth.uid TO :user;` +
			restrictive + `USING (org = auth.uid())`, "", context, context, "fence"},

		{"worker has a member", perUser + `GRANT :worker TO :other`, "", context, context, "own_rows"},
		{"worker has a member, restrictive", open + `GRANT :worker TO :other;` + restrictive + `TO :worker USING (id < 3)`, "", some, some, "fence"},
		{"partitioned", asPartitions + perUser + `CREATE POLICY p ON reds USING (true)`, "", context, context, "own_rows"},

		{"view of a bound owner", perUser + asView + `ALTER ROLE :worker BYPASSRLS`, "", context, context, "the view's owner, :other"},
		{"view that the worker owns", perUser + asView + `ALTER VIEW jobs OWNER TO :worker`, "", context, context, "app.base"},
		{"view with a restrictive policy", perUser + restrictive + `USING (id < 7);` + asView, "", context, context, "fence"},
		{"view with a policy that raises", secured + `CREATE POLICY p ON jobs USING (org = current_setting('app.org'));` + asView,
			"", context, context, "app.base"},
		{"invoker view", perUser + asView + `ALTER ROLE :other BYPASSRLS; ALTER VIEW jobs SET (security_invoker = on)`, "", context, context, "app.base"},
		{"invoker view under a superuser's", perUser + `ALTER TABLE jobs RENAME TO base;
			CREATE VIEW middle WITH (security_invoker) AS SELECT * FROM base; CREATE VIEW jobs AS SELECT * FROM middle;
			GRANT SELECT, UPDATE ON jobs TO :worker, :user`, "", context, context, "app.base"},
		{"view that consults a secured table", members + `ALTER TABLE members ENABLE ROW LEVEL SECURITY; GRANT SELECT ON members TO :other;` +
			asView + `CREATE OR REPLACE VIEW jobs AS SELECT * FROM base WHERE EXISTS (SELECT FROM members)`, "", none, none, "app.members"},

		{"scoped", perUser, red, context, context, "own_rows"},
		{"scoped over several lines", perUser, "org IN ('red', 'it''s\nnot')\n AND shard = 1", context, context, "own_rows"},
		{"scoped to the wrong tenant", secured + `CREATE POLICY p ON jobs USING (org IN ('blue', 'green'))`, red, some, some, "policy p"},
		{"scope half covered", secured + `CREATE POLICY p ON jobs USING (org = 'red')`, `org in ('red', 'blue')`, some, some, "policy p"},
		{"scoped, beside a policy that raises", secured + `CREATE POLICY p ON jobs USING (org = current_setting('app.org'))`, red, context, context, "policy p"},
		{"scoped, beside a lookup", secured + members + `CREATE POLICY p ON jobs USING (org IN (SELECT m.org FROM members m WHERE login = auth.uid()))`,
			red, context, context, "policy p"},
		{"scoped and restrictive", open + restrictive + `USING (org = auth.uid())`, red, context, context, "fence"},
		{"scoped and fenced out", open + restrictive + `USING (org = 'nobody')`, red, some, some, "fence"},
		{"scoped behind a view", perUser + asView, red, context, context, "app.base"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := setupIn(t, db, c.sql)
			target, where := doctor.Target{Scope: c.scope}, cmp.Or(c.scope, "true")
			tables := []mapping.Relation{jobsTable}
			if strings.Contains(c.sql, "TO base") {
				tables = append(tables, mapping.Relation{Schema: "app", Name: "base"})
			}
			due := f.Count(t, "SELECT count(*) FROM "+tables[len(tables)-1].SQL()+" WHERE "+where)
			require.NotEqual(t, all(due), f.reach(t, f.worker, jobsTable, where), "the fault is real")
			before := f.bystanders(t, tables...)
			outside := "NOT (" + where + ")"
			outsideBefore := f.reach(t, f.worker, jobsTable, outside).Read

			report := f.audit(t, target)
			assert.Equal(t, []doctor.Access{c.read, c.update}, []doctor.Access{report.Read, report.Update})
			assert.Equal(t, doctor.Error, worst(report))
			assert.Contains(t, report.Explain(doctor.Policies), f.worker)
			assert.Contains(t, report.Explain(doctor.Policies), f.expand(c.says))

			f.Exec(t, script(report))
			assert.Equal(t, all(due), f.reach(t, f.worker, jobsTable, where))
			assert.Equal(t, outsideBefore, f.reach(t, f.worker, jobsTable, outside).Read, "the worker gains nothing out of scope")
			assert.Equal(t, before, f.bystanders(t, tables...))
			cured := f.audit(t, target)
			assert.Equal(t, full, cured.Update)
			assert.Equal(t, doctor.Note, worst(cured), cured.Findings)

			policies := testenv.Scalar[string](t, f.Database, policiesSQL)
			for line := range strings.Lines(report.Fix(doctor.Policies)) {
				f.Exec(t, line)
			}
			assert.Equal(t, policies, testenv.Scalar[string](t, f.Database, policiesSQL), "a second run changes nothing")
		})
	}
}

func TestHealthyLookAlikesPass(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	policy := func(expression string) string { return perUser + `CREATE POLICY p ON jobs USING (` + expression + `);` }
	for _, c := range []struct{ name, sql, scope string }{
		{"no row-level security", ``, ""},
		{"policies that are not enabled", `CREATE POLICY p ON jobs USING (false)`, ""},
		{"true", open, ""},
		{"true and forced", open + `ALTER TABLE jobs OWNER TO :worker, FORCE ROW LEVEL SECURITY`, ""},
		{"true through a group", perUser + `GRANT :other TO :worker; CREATE POLICY p ON jobs TO :other USING (true)`, ""},
		{"true beside a policy that raises", open + `CREATE POLICY p ON jobs USING (org = current_setting('app.org'))`, ""},
		{"true beside a lookup", open + members + `CREATE POLICY p ON jobs USING (org IN (SELECT org FROM members))`, ""},
		{"BYPASSRLS", perUser + `ALTER TABLE jobs FORCE ROW LEVEL SECURITY; ALTER ROLE :worker BYPASSRLS`, ""},
		{"superuser", perUser + `ALTER ROLE :worker SUPERUSER`, ""},
		{"owner", perUser + `ALTER TABLE jobs OWNER TO :worker`, ""},
		{"member of the owner", perUser + `GRANT :owner TO :worker`, ""},
		{"restrictive for others", open + restrictive + `TO :user USING (false)`, ""},
		{"restrictive for other commands", open + restrictive + `FOR DELETE USING (false)`, ""},
		{"restrictive that spares the worker", open + restrictive + `USING (org = auth.uid() OR current_user IN ('x', ':worker'))`, ""},
		{"test of membership", policy(`pg_has_role(current_user, ':other', 'member')`) + `GRANT :other TO :worker`, ""},
		{"setting of the role", policy(`current_setting('app.kind') = 'worker'`) + `ALTER ROLE :worker SET app.kind = 'worker'`, ""},
		{"partition with security of its own", asPartitions + `ALTER TABLE reds ENABLE ROW LEVEL SECURITY`, ""},
		{"view of an exempt owner", perUser + asView + `ALTER VIEW jobs OWNER TO :owner; REVOKE ALL ON base FROM :worker`, ""},
		{"invoker view of an exempt worker", perUser + asView + `ALTER VIEW jobs SET (security_invoker); ALTER ROLE :worker BYPASSRLS`, ""},

		{"scope", policy(red), ` ("org"='red') `},
		{"scope on a varchar", policy(`region IN ('eu', 'us')`), `REGION in ('eu','us')`},
		{"scope within the policy", policy(`org IN ('red', 'blue')`), `shard = 1 and 'red' = org`},
		{"scope over two policies", policy(red) + `CREATE POLICY q ON jobs USING (org = 'blue')`, `org IN ('red', 'blue')`},
		{"scope with operators", policy(`id >= 3 OR shard != 1 AND org IS NULL`), `id >= 3 or (shard <> 1 and org is null)`},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := setupIn(t, db, c.sql)
			where := cmp.Or(c.scope, "true")
			require.Equal(t, all(f.Count(t, "SELECT count(*) FROM app.jobs WHERE "+where)), f.reach(t, f.worker, jobsTable, where))

			report := f.audit(t, doctor.Target{Scope: c.scope})
			assert.Equal(t, []doctor.Access{full, full}, []doctor.Access{report.Read, report.Update})
			assert.Equal(t, doctor.Note, worst(report), report.Findings)
			assert.Empty(t, report.Explain(doctor.Policies))
			assert.NotEmpty(t, report.Reasons)
			assert.Equal(t, "-- Nothing to fix.\n", script(report))
		})
	}
}

func TestScopeThatCannotBeComparedIsAWarning(t *testing.T) {
	t.Parallel()
	f := setup(t, secured+`CREATE POLICY p ON jobs USING (org LIKE 'r%')`)
	report := f.audit(t, doctor.Target{Scope: red})
	assert.Equal(t, some, report.Read)
	assert.Equal(t, doctor.Warning, worst(report))
}

func TestPolicyThatAdmitsAbsentContextIsNotCalledBlind(t *testing.T) {
	t.Parallel()
	f := setup(t, secured+`CREATE POLICY p ON jobs USING (auth.uid() IS NULL OR org = auth.uid())`)
	assert.Equal(t, some, f.audit(t, doctor.Target{}).Read)
}

func TestCuresForTwoScopesOfOneRoleAddUp(t *testing.T) {
	t.Parallel()
	f := setup(t, perUser+restrictive+`USING (org = current_setting('app.org'))`)
	scopes := []string{red, `org = 'blue'`}
	for _, scope := range scopes {
		f.Exec(t, f.audit(t, doctor.Target{Scope: scope}).Fix(doctor.Policies))
	}
	assert.Equal(t, all(6), f.reach(t, f.worker, jobsTable, "true"))
	for _, scope := range scopes {
		assert.Equal(t, full, f.audit(t, doctor.Target{Scope: scope}).Update, scope)
	}
}

func TestCommandsFollowTheTarget(t *testing.T) {
	t.Parallel()
	f := setup(t, secured+`CREATE POLICY p ON jobs FOR SELECT USING (true); REVOKE UPDATE ON jobs FROM :worker`)
	assert.Empty(t, f.audit(t, doctor.Target{ReadOnly: true}).Findings)

	f.Exec(t, script(f.audit(t, doctor.Target{Deletes: true})))
	deleted, err := f.Pool(t, f.worker).Exec(t.Context(), `DELETE FROM app.jobs WHERE id > 0`)
	require.NoError(t, err)
	assert.EqualValues(t, 9, deleted.RowsAffected())
}

func TestReportQuotesNoExpression(t *testing.T) {
	t.Parallel()
	f := setup(t, secured+`CREATE POLICY p ON jobs USING (org = 'hunter2');`+restrictive+`USING (org <> 'hunter2')`)
	report := f.audit(t, doctor.Target{})
	assert.Contains(t, report.Fix(doctor.Policies), `ALTER POLICY "fence"`)
	assert.NotContains(t, script(report), "hunter2")
}
