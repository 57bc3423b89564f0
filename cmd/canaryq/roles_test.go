package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// An installation is a schema whose owner is no superuser, with a role of each purpose.
type installation struct {
	*testenv.Database
	t                              *testing.T
	owner, worker, producer, clerk string // The clerk may only enqueue.
}

// Roles belong to the cluster, so parallel tests race to create this one.
const createAnon = `DO $$BEGIN CREATE ROLE anon; EXCEPTION WHEN duplicate_object OR unique_violation THEN END$$;`

const secureAll = `DO $$DECLARE t text; BEGIN FOR t IN SELECT tablename FROM pg_tables WHERE schemaname = 'canaryq' LOOP
	EXECUTE format('ALTER TABLE canaryq.%I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', t); END LOOP; END$$;`

func newInstallation(t *testing.T) installation {
	t.Parallel()
	db := testenv.NewDatabase(t)
	i := installation{db, t, db.Role(t, "owner"), db.Role(t, "worker"), db.Role(t, "producer"), db.Role(t, "clerk")}
	i.sql(createAnon + `GRANT CREATE ON DATABASE ` + db.Name + ` TO {owner}; GRANT CREATE ON SCHEMA public TO {owner}`)
	i.run(i.owner, 0, "migrate --worker-role {worker} --producer-role {producer}")
	i.sql(`GRANT USAGE ON SCHEMA canaryq TO {clerk}; GRANT EXECUTE ON FUNCTION canaryq.enqueue TO {clerk}`)
	return i
}

func (i installation) expand(s string) string {
	return strings.NewReplacer("{owner}", i.owner, "{worker}", i.worker, "{producer}", i.producer, "{clerk}", i.clerk).Replace(s)
}

func (i installation) sql(statements string) {
	i.t.Helper()
	i.Exec(i.t, i.expand(statements))
}

// run returns what a command prints.
func (i installation) run(role string, code int, command string) string {
	i.t.Helper()
	result := runAs(i.t, i.URL(role), strings.Fields(i.expand(command))...)
	require.Equal(i.t, code, result.Code, "%s as %s: %s%s", command, role, result.Stdout, result.Stderr)
	return result.Stdout
}

// adopt makes the queue tasks, on a table of the owner's.
func (i installation) adopt() {
	i.t.Helper()
	i.sql(`CREATE TABLE tasks (id serial PRIMARY KEY, status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'done')));
		ALTER TABLE tasks OWNER TO {owner}; GRANT SELECT, UPDATE ON tasks TO {worker}`)
	i.run(i.owner, 0, "adopt tasks -q tasks --worker-role {worker} --apply")
}

// policies returns the commands for which a role has one.
func (i installation) policies(role string) string {
	return testenv.Scalar[string](i.t, i.Database,
		`SELECT coalesce(string_agg(cmd, ' ' ORDER BY cmd), '') FROM pg_policies WHERE $1 = ANY (roles) AND policyname LIKE 'canaryq%'`, role)
}

// grants counts the objects on which a role has any.
func (i installation) grants(role string) int {
	return i.Count(i.t, `SELECT count(*) FROM pg_shdepend WHERE refobjid = $1::regrole AND deptype = 'a'
		AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())`, role)
}

// follow enqueues a job as a producer, and reads it back.
func (i installation) follow(role string) error {
	pool := i.Pool(i.t, role)
	id, err := jobs.Enqueue(i.t.Context(), pool, jobs.Request{Kind: "k"})
	if err == nil {
		_, err = jobs.Get(i.t.Context(), pool, id)
	}
	return err
}

func TestDoctorsFixGivesEachRoleWhatItNeedsAndNoMore(t *testing.T) {
	i := newInstallation(t)
	group, member, dashboard := i.Role(t, "group"), i.Role(t, "member"), i.Role(t, "dashboard")
	i.run(i.owner, 0, "migrate --worker-role {worker} --producer-role "+group)
	i.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; ALTER ROLE ` + group + ` NOLOGIN; GRANT ` + group + ` TO ` + member + `;
		GRANT USAGE ON SCHEMA canaryq TO anon, ` + dashboard + `; GRANT ALL ON canaryq.jobs TO anon, ` + dashboard + `;
		GRANT EXECUTE ON FUNCTION canaryq.enqueue TO anon`)

	fix := i.run(i.worker, 1, "doctor --sql")
	assert.Equal(t, fix, i.run(i.owner, 1, "doctor --sql"), "it does not matter who asks")
	i.Exec(t, fix)
	assert.NoError(t, i.follow(i.producer))
	assert.NoError(t, i.follow(member))
	for role, want := range map[string]string{
		i.worker: "DELETE SELECT UPDATE", i.producer: "SELECT", i.clerk: "", i.owner: "", dashboard: "", "anon": "",
	} {
		assert.Equal(t, want, i.policies(role), role)
	}
	assert.Contains(t, i.run(i.worker, 0, "doctor"), "Role "+dashboard+" reads no job")
}

func TestDoctorWidensNoRoleThatItIsAskedAbout(t *testing.T) {
	i := newInstallation(t)
	stranger := i.Role(t, "stranger")
	i.adopt()
	i.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; ALTER TABLE tasks ENABLE ROW LEVEL SECURITY;
		GRANT SELECT, UPDATE ON tasks TO {producer}`)
	before := i.grants(i.producer)
	for command, code := range map[string]int{
		"--role {producer}": 1, "--role {producer} --table canaryq.jobs": 1, "--role {producer} -q tasks": 0,
		"--role {clerk}": 0, "--role " + stranger: 1, "--role anon": 1,
	} {
		fix := i.run(i.owner, code, "doctor --sql "+command)
		assert.NotRegexp(t, `(?m)^(GRANT|CREATE POLICY .* FOR (UPDATE|DELETE)|CREATE POLICY .*tasks|-- +ALTER ROLE)`, fix, command)
	}
	i.Exec(t, i.run(i.producer, 1, "doctor --sql --role {producer}"))
	assert.Equal(t, "SELECT", i.policies(i.producer))
	assert.Equal(t, before, i.grants(i.producer))
}

func TestDoctorLeavesAProducerToThePolicyThatWasWrittenForIt(t *testing.T) {
	i := newInstallation(t)
	i.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own_queue ON canaryq.jobs FOR SELECT TO {producer} USING (queue = 'mine')`)
	i.Exec(t, i.run(i.worker, 1, "doctor --sql"))
	assert.Empty(t, i.policies(i.producer))
	assert.Contains(t, i.run(i.worker, 0, "doctor --strict"), "own_queue")
}

func TestTheFixInAVerdictCoversTheProducers(t *testing.T) {
	i := newInstallation(t)
	i.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`)
	assert.Contains(t, i.run(i.worker, 1, "check"), `FOR SELECT TO "`+i.producer)
}

func TestDoctorCuresRowSecurityOnEveryTable(t *testing.T) {
	i := newInstallation(t)
	i.adopt()
	i.sql(secureAll + `GRANT USAGE ON SCHEMA canaryq TO anon; GRANT ALL ON ALL TABLES IN SCHEMA canaryq TO anon`)
	i.run(i.owner, 1, "doctor")
	i.Exec(t, i.run(i.worker, 1, "doctor --sql"))

	assert.NoError(t, i.follow(i.producer))
	i.run(i.worker, 0, "doctor -q default,tasks")
	i.run(i.worker, 0, "check")
	i.run(i.worker, 0, "check -q tasks")
	assert.False(t, testenv.Scalar[bool](t, i.Database, `SELECT has_table_privilege('anon', 'canaryq.schedules', 'SELECT, INSERT')`),
		"what only row-level security kept from a role stays out of its reach")
	assert.Empty(t, i.policies("anon"))
}

func TestDoctorFindsAWorkersMissingGrants(t *testing.T) {
	i := newInstallation(t)
	i.sql(`REVOKE SELECT ON canaryq.pauses FROM {worker}; REVOKE EXECUTE ON FUNCTION canaryq.settle, canaryq.census FROM {worker}`)
	i.Exec(t, i.run(i.worker, 1, "doctor --sql"))
	i.run(i.worker, 0, "doctor --strict")
	i.run(i.worker, 0, "check")

	i.sql(`REVOKE ALL ON ALL TABLES IN SCHEMA canaryq FROM {worker}`)
	assert.Contains(t, i.run(i.owner, 1, "doctor"), "canaryq migrate --worker-role "+i.worker)
	i.run(i.owner, 1, "check")
}

func TestCheckAndDoctorFindWhatKeepsAWorkerOut(t *testing.T) {
	i := newInstallation(t)
	i.sql(`GRANT CONNECT ON DATABASE ` + i.Name + ` TO {owner}`)
	for _, c := range []struct{ harm, says string }{
		{`REVOKE ALL ON canaryq.schedules FROM {worker}`, "schedules"},
		{`REVOKE CONNECT ON DATABASE ` + i.Name + ` FROM PUBLIC`, "connect"},
		{`ALTER ROLE {worker} SET default_transaction_read_only = on`, "read-only"},
		{`ALTER ROLE {worker} NOLOGIN`, "log in"},
	} {
		i.sql(c.harm)
		for _, caller := range []string{i.owner, "postgres"} {
			assert.Contains(t, i.run(caller, 1, "check"), c.says)
		}
		i.Exec(t, strings.ReplaceAll(i.run(i.owner, 1, "doctor --sql"), "-- If that was not meant: ", ""))
		i.run(i.owner, 0, "doctor --strict")
		i.run(i.worker, 0, "check")
	}
}

func TestARoleWithTooFewRightsForACommandIsToldWhichItNeeds(t *testing.T) {
	i := newInstallation(t)
	assert.Contains(t, runAs(t, i.URL(i.clerk), "enqueue", "mail").Stderr, "--producer-role "+i.clerk)
	assert.Contains(t, runAs(t, i.URL(i.producer), "jobs", "list").Stderr, "a worker's role")
}

func TestAGroupThatCannotLogInIsJudgedByItsMembers(t *testing.T) {
	i := newInstallation(t)
	member := i.Role(t, "member")
	i.sql(`ALTER ROLE {worker} NOLOGIN; GRANT {worker} TO ` + member + `; ALTER ROLE ` + member + ` BYPASSRLS; ALTER ROLE {producer} BYPASSRLS;
		ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`)
	i.run(i.owner, 0, "doctor")
	i.run(i.owner, 0, "check")

	i.sql(`ALTER ROLE ` + member + ` NOBYPASSRLS`)
	i.run(i.owner, 1, "check")
	i.Exec(t, i.run(i.owner, 1, "doctor --sql"))
	i.run(member, 0, "check")
}

func TestAnAdoptedTableThatAnyoneCanUseFailsTheAudit(t *testing.T) {
	i := newInstallation(t)
	i.adopt()
	i.sql(`GRANT INSERT ON tasks TO anon`)
	i.run(i.worker, 0, "doctor -q tasks")
	for _, privilege := range []string{"SELECT", "UPDATE", "DELETE"} {
		i.sql(`REVOKE ALL ON tasks FROM anon; GRANT ` + privilege + ` ON tasks TO anon`)
		assert.Contains(t, i.run(i.worker, 1, "doctor -q tasks"), "Role anon can "+strings.ToLower(privilege))
	}
}

func TestMigrateWidensNoRoleThatItIsNotGiven(t *testing.T) {
	i := newInstallation(t)
	other := i.Role(t, "other")
	i.sql(`REVOKE EXECUTE ON FUNCTION canaryq.finish FROM {producer}; REVOKE ALL ON canaryq.schedules FROM {worker}`)
	before := []int{i.grants(i.clerk), i.grants(i.producer), i.grants(i.worker)}
	i.run(i.owner, 0, "migrate --worker-role "+other)
	assert.Equal(t, before, []int{i.grants(i.clerk), i.grants(i.producer), i.grants(i.worker)})
}

func TestCheckJudgesTheWorkerWhoeverRunsIt(t *testing.T) {
	i := newInstallation(t)
	i.adopt()
	i.sql(`ALTER ROLE {owner} BYPASSRLS`)
	for _, c := range []struct{ queue, harm, cure, says string }{
		{"tasks", `REVOKE UPDATE ON tasks FROM {worker}`, `GRANT UPDATE ON tasks TO {worker}`, "denied"},
		{"tasks", `ALTER TABLE tasks ENABLE ROW LEVEL SECURITY`, `ALTER TABLE tasks DISABLE ROW LEVEL SECURITY`, "blind"},
		{"default", `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`, `ALTER TABLE canaryq.jobs DISABLE ROW LEVEL SECURITY`, "blind"},
		{"default", `ALTER TABLE canaryq.stops ENABLE ROW LEVEL SECURITY`, `ALTER TABLE canaryq.stops DISABLE ROW LEVEL SECURITY`, "blind"},
	} {
		// The superuser can act as the worker, and the owner cannot.
		for _, caller := range []string{i.owner, "postgres"} {
			i.sql(c.harm)
			said := i.run(caller, 1, "check -q "+c.queue)
			assert.Contains(t, said, "is "+c.says)
			assert.Contains(t, said, "as role "+i.worker)
			i.sql(c.cure)
			assert.Contains(t, i.run(caller, 0, "check -q "+c.queue), "as role "+i.worker)
		}
	}
}
