package e2e

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// An application's table, with six due jobs for each of two shops, some that
// are finished and some that are not due. {worker}_x names another role.
const ordersSQL = `
	CREATE ROLE {worker}_owner; CREATE ROLE {worker}_service BYPASSRLS; CREATE ROLE {worker}_user LOGIN;
	CREATE FUNCTION signed_in() RETURNS text LANGUAGE sql STABLE RETURN current_setting('request.jwt.claim.sub', true);
	CREATE TABLE orders (id serial PRIMARY KEY, shop text, step text, due timestamptz, fresh boolean);
	INSERT INTO orders (shop, step, due, fresh) SELECT shop, step, now() + wait, step = 'new' AND wait < '0'
	FROM unnest('{north,south}'::text[]) shop, generate_series(1, 6),
		(VALUES ('new', interval '-3 min'), ('new', '2 days'), ('sent', '-1 day')) kinds (step, wait);
	CREATE TABLE beacon AS SELECT 1 AS lit;
	ALTER TABLE orders OWNER TO {worker}_owner;
	GRANT SELECT, UPDATE ON orders, beacon TO {worker}, {worker}_user, {worker}_service;`

const (
	secure    = `ALTER TABLE orders ENABLE ROW LEVEL SECURITY;`
	perUser   = secure + `CREATE POLICY own_shop ON orders USING (shop = signed_in());`
	bySetting = secure + `CREATE POLICY by_setting ON orders USING (current_setting('app.kind') = 'worker');`
	lockDue   = `BEGIN; SELECT FROM orders WHERE fresh FOR UPDATE;`
	renamed   = `ALTER TABLE orders RENAME TO base;`
	regrant   = `GRANT SELECT, UPDATE ON orders TO {worker}, {worker}_user;`
	swallows  = `CREATE TRIGGER guard BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION guard();`

	scenarioGrace = 3 * time.Second
)

// A scenario is a fault, which must be alerted with its cause, or else a set-up
// in which every due job must finish and no alert fire.
type scenario struct {
	before string // Runs before adoption.
	adopt  func(*mapping.Mapping)
	sql    string
	midRun string // Runs between the first claim and its completion.
	// holder runs on a connection that stays open; later follows there once the worker has run into it.
	holder, later string
	pooled        string // What another client leaves on the worker's pooled connections.

	state queue.State
	cause queue.Cause
	names string // What the alert must name.
	cure  bool   // `doctor --sql` cures it.
}

func blind(sql, names string) scenario {
	return scenario{sql: sql, state: queue.Blind, cause: queue.JobsHidden, names: names, cure: true}
}

func north(m *mapping.Mapping) { m.Where = `shop = 'north'::text` }

var harmful = map[string]scenario{
	"no policy":            blind(secure, "orders"),
	"per-user policy":      blind(perUser, "own_shop"),
	"bypass not inherited": blind(perUser+`GRANT {worker}_service TO {worker}`, "own_shop"),
	"owner under force":    blind(perUser+`ALTER TABLE orders OWNER TO {worker}, FORCE ROW LEVEL SECURITY`, "own_shop"),
	"restrictive policy": blind(secure+`CREATE POLICY everyone ON orders USING (true);
		CREATE POLICY fence ON orders AS RESTRICTIVE USING (shop = signed_in())`, "fence"),
	"one shop hidden": blind(secure+`CREATE POLICY not_south ON orders USING (shop <> 'south')`, "not_south"),
	"bypass revoked": {
		before: perUser + `ALTER ROLE {worker} BYPASSRLS`, midRun: `ALTER ROLE {worker} NOBYPASSRLS`,
		state: queue.Blind, names: "own_shop", cure: true,
	},
	"hidden after the claim": {midRun: perUser, state: queue.Blind, names: "own_shop", cure: true},
	"setting left empty": {
		sql: bySetting + `ALTER ROLE {worker} SET app.kind = ''`, state: queue.Blind, cause: queue.JobsHidden, names: "by_setting", cure: true,
	},
	"setting never set": {sql: bySetting, state: queue.Denied, cause: queue.StatementRefused, names: "by_setting", cure: true},
	"canary let through": {
		adopt: func(m *mapping.Mapping) { m.CanaryID = "36" }, sql: secure + `CREATE POLICY only_canary ON orders USING (id = 36 OR shop = signed_in())`,
		state: queue.Blind, cause: queue.JobsHidden, names: "only_canary", cure: true,
	},
	"canary row hidden": {
		adopt: func(m *mapping.Mapping) { m.CanaryID = "36" }, sql: secure + `CREATE POLICY no_canary ON orders USING (id <> 36)`,
		state: queue.Blind, cause: queue.CanaryHidden, names: "no_canary", cure: true,
	},
	"canary table hidden": {
		adopt: func(m *mapping.Mapping) { m.CanaryTable = mapping.Relation{Schema: "public", Name: "beacon"} },
		sql:   perUser + `ALTER TABLE beacon ENABLE ROW LEVEL SECURITY`, state: queue.Blind, cause: queue.CanaryHidden, names: "beacon",
	},
	"scoped to the wrong shop": {
		adopt: north, sql: secure + `CREATE POLICY south_only ON orders USING (shop = 'south')`,
		state: queue.Blind, cause: queue.JobsHidden, names: "south_only", cure: true,
	},
	"no update policy": {
		sql: secure + `CREATE POLICY reads ON orders FOR SELECT USING (true)`, state: queue.Blind, cause: queue.UpdatesHidden, cure: true,
	},
	"updates for one shop": {
		sql:   secure + `CREATE POLICY reads ON orders FOR SELECT USING (true); CREATE POLICY north_only ON orders FOR UPDATE USING (shop = 'north')`,
		state: queue.Blind, cause: queue.UpdatesHidden, names: "north_only", cure: true,
	},
	"completions change no row": {
		sql: secure + `CREATE POLICY reads ON orders FOR SELECT USING (true);
			CREATE POLICY new_only ON orders FOR UPDATE USING (step = 'new') WITH CHECK (true)`,
		state: queue.Blind, cause: queue.WritesLost, names: "new_only", cure: true,
	},
	"completions refused": {
		sql:   secure + `CREATE POLICY unfinished ON orders USING (step IN ('new', 'busy'))`,
		state: queue.Denied, cause: queue.PermissionDenied, names: "unfinished", cure: true,
	},
	"view with its owner's rights": {
		before: perUser + `ALTER ROLE {worker} BYPASSRLS;` + renamed + `CREATE VIEW orders AS TABLE base; CREATE ROLE {worker}_viewer;
			GRANT SELECT, UPDATE ON base TO {worker}_viewer; ALTER VIEW orders OWNER TO {worker}_viewer;` + regrant,
		state: queue.Blind, cause: queue.JobsHidden, names: "own_shop", cure: true,
	},
	"no census and a doubtful policy": {
		sql:   secure + `CREATE POLICY not_east ON orders USING (shop <> 'east'); ALTER TABLE orders FORCE ROW LEVEL SECURITY`,
		state: queue.Unverified, cause: queue.CensusUnavailable, names: "not_east", cure: true,
	},
	"idle in transaction":  {holder: lockDue, state: queue.Stalled, cause: queue.RowsLocked, names: "backend"},
	"prepared transaction": {holder: lockDue + `PREPARE TRANSACTION '{queue}'`, state: queue.Stalled, cause: queue.RowsLocked, names: "{queue}"},
	"table locked":         {holder: `BEGIN; LOCK orders`, state: queue.Stalled, cause: queue.TableLocked, names: "backend"},
	"trigger returns null": {
		sql:   `CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';` + swallows,
		state: queue.Stalled, cause: queue.Unclaimable, names: "guard",
	},
	"trigger returns old": {
		sql:   `CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';` + swallows,
		state: queue.Stalled, cause: queue.Unclaimable, names: "guard",
	},
	"trigger requeues": {
		sql: `CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.step := replace(NEW.step, 'sent', 'new'); RETURN NEW; END$$;` +
			swallows, state: queue.Blind, cause: queue.WritesLost, names: "guard",
	},
	"rule does nothing": {sql: `CREATE RULE shrug AS ON UPDATE TO orders DO INSTEAD NOTHING`, state: queue.Denied, cause: queue.StatementRefused, names: "shrug"},
	"status drift":      {sql: `UPDATE orders SET step = 'NEW' WHERE fresh`, state: queue.Stalled, cause: queue.UnknownStatus, names: "NEW"},
	"left running":      {sql: `UPDATE orders SET step = 'busy' WHERE fresh`, state: queue.Stalled, cause: queue.Orphaned, names: "12 rows"},
	"column dropped":    {sql: `ALTER TABLE orders DROP due`, state: queue.Denied, cause: queue.SchemaChanged, names: "due"},
	"read-only role":    {sql: `ALTER ROLE {worker} SET default_transaction_read_only = on`, state: queue.Denied, cause: queue.ReadOnly},
}

// Faults to which the worker is immune, then healthy set-ups that look like faults.
var harmless = map[string]scenario{
	"bypass granted back": {before: perUser, sql: `ALTER ROLE {worker} BYPASSRLS`},
	"shadowing table":     {sql: `CREATE SCHEMA AUTHORIZATION {worker}; CREATE TABLE {worker}.orders (LIKE public.orders)`},
	"temporary table":     {pooled: `CREATE TEMP TABLE IF NOT EXISTS orders (LIKE public.orders)`},
	"leaked role":         {sql: perUser + `ALTER ROLE {worker} BYPASSRLS; GRANT {worker}_user TO {worker}`, pooled: `SET ROLE {worker}_user`},
	"foreign-key insert": {
		sql: `CREATE TABLE notes (order_id int REFERENCES orders)`, holder: `BEGIN; INSERT INTO notes SELECT id FROM orders WHERE fresh`,
	},
	"zone dropped from the column": {
		sql: `ALTER TABLE orders ALTER due TYPE timestamp USING due AT TIME ZONE 'UTC'; ALTER ROLE {worker} SET timezone = 'Pacific/Honolulu'`,
	},
	"null run time": {sql: `UPDATE orders SET due = NULL WHERE fresh`},

	"no policies":            {},
	"a true policy":          {sql: perUser + `CREATE POLICY w ON orders TO {worker} USING (true)`},
	"a true policy by force": {sql: perUser + `CREATE POLICY w ON orders TO {worker} USING (true); ALTER TABLE orders FORCE ROW LEVEL SECURITY`},
	"owner without force":    {sql: perUser + `ALTER TABLE orders OWNER TO {worker}`},
	"scoped to one shop":     {adopt: north, sql: secure + `CREATE POLICY w ON orders USING (shop = 'north'); UPDATE orders SET fresh = false WHERE shop <> 'north'`},
	"unrelated table hidden": {sql: `ALTER TABLE beacon ENABLE ROW LEVEL SECURITY`},
	"only future jobs":       {sql: `DELETE FROM orders WHERE fresh; ANALYZE orders`},
	"stale statistics":       {sql: `ANALYZE orders; DELETE FROM orders WHERE due < now()`},
	"truncated":              {sql: `TRUNCATE orders`},
	"a peer takes the jobs":  {holder: lockDue, later: `UPDATE orders SET step = 'sent' WHERE fresh; COMMIT`},
	"a peer locks the canary": {
		adopt: func(m *mapping.Mapping) { m.CanaryID = "36" }, holder: `BEGIN; SELECT FROM orders WHERE id = 36 FOR UPDATE`,
	},
	"a job arrives in mid-run":  {midRun: `INSERT INTO orders (shop, step, due, fresh) VALUES ('north', 'new', now(), true)`},
	"jobs are taken back":       {midRun: `DELETE FROM orders WHERE shop = 'north'; UPDATE orders SET step = 'void', fresh = false`},
	"through an invoker's view": {before: renamed + `CREATE VIEW orders WITH (security_invoker) AS TABLE base;` + regrant},
}

// play sets a scenario up, and starts a worker on it.
func play(t *testing.T, c scenario) *site {
	t.Helper()
	s := newSite(t)
	s.sql(ordersSQL + c.before)
	s.adoptOrders(c.adopt)
	s.sql(c.sql)
	settings := s.config()
	if c.later == "" { // Otherwise the holder must be in time, however slow the machine.
		settings.StallAfter = scenarioGrace
	}
	if c.pooled != "" {
		settings.DatabaseURL = testenv.PgBouncer(t, s.Database, s.role)
		s.taint(settings.DatabaseURL, c.pooled)
	}
	holder, err := s.Admin.Acquire(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() {
		_, _ = holder.Exec(context.Background(), s.expand(`ROLLBACK PREPARED '{queue}'`)) // If there is one.
		holder.Release()
	})
	_, err = holder.Exec(t.Context(), s.expand(c.holder))
	require.NoError(t, err)

	midRun := sync.OnceFunc(func() { s.sql(c.midRun) })
	s.embed(settings, func(context.Context, jobs.Job) error { midRun(); return nil })
	if c.later != "" {
		s.awaitProofAfter(s.awaitState(queue.Working).CheckedAt.Add(time.Second)) // By then a claim has passed the jobs over.
		_, err = holder.Exec(t.Context(), c.later)
		require.NoError(t, err)
	}
	return s
}

func (s *site) adoptOrders(change func(*mapping.Mapping)) {
	s.t.Helper()
	m := mapping.Mapping{
		Table: mapping.Relation{Schema: "public", Name: "orders"}, ID: "id", IDType: "integer", RunAt: "due", PayloadFormat: mapping.PayloadRow,
		Status: mapping.Status{Column: "step", Ready: []string{"new"}, Running: "busy", Done: "sent", Failed: "lost", Other: []string{"void"}},
	}
	if change != nil {
		change(&m)
	}
	superuser, err := store.Open(s.t.Context(), s.AdminURL)
	require.NoError(s.t, err)
	defer superuser.Close()
	require.NoError(s.t, admin.Adopt(s.t.Context(), superuser, admin.Adoption{Queue: s.queue, WorkerRole: s.role, Mapping: m}))
}

// taint runs sql as another client of a pooler, on the connection that the pooler hands out next.
func (s *site) taint(url, sql string) {
	s.t.Helper()
	other, err := pgconn.Connect(s.t.Context(), url)
	require.NoError(s.t, err)
	defer func() { assert.NoError(s.t, other.Close(s.t.Context())) }()
	require.NoError(s.t, other.Exec(s.t.Context(), s.expand(sql)).Close())
}

func (s *site) awaitOrdersSent(where string) {
	s.t.Helper()
	table := "orders"
	if s.Count(s.t, `SELECT count(*) FROM pg_class WHERE relname = 'base'`) > 0 {
		table = "base"
	}
	testenv.Eventually(s.t, "every due order is sent", func() bool {
		return s.Count(s.t, `SELECT count(*) FROM `+table+` WHERE fresh AND step <> 'sent' AND `+where) == 0
	})
}

func TestEveryFaultIsAlertedWithItsCause(t *testing.T) {
	t.Parallel()
	for name, c := range harmful {
		t.Run(name, func(t *testing.T) {
			s := play(t, c)
			fired := s.awaitAlert("the first", func(alert) bool { return true })
			assert.Equal(t, c.state, fired.State, fired.Summary)
			if c.cause != "" {
				assert.Equal(t, c.cause, fired.Cause)
			}
			assert.Contains(t, fired.Summary, s.expand(c.names))
			assert.NotEmpty(t, fired.Fix)
			if c.cure {
				s.cureWithDoctor(c)
			}
			s.assertRanOnce(len(s.deliveries()))
		})
	}
}

func (s *site) cureWithDoctor(c scenario) {
	s.t.Helper()
	endUser := s.Pool(s.t, s.role+"_user")
	readByEndUser := func() (rows int) {
		// A policy that needs a setting may refuse to be read at all.
		_ = endUser.QueryRow(s.t.Context(), `SELECT count(*) FROM orders WHERE NOT fresh`).Scan(&rows)
		return rows
	}
	before := readByEndUser()
	cure := testenv.Run(s.t, s.env, "doctor", "--sql")
	require.Contains(s.t, strings.ToUpper(cure.Stdout), "POLICY", cure.Stderr)
	s.Exec(s.t, cure.Stdout)
	var m mapping.Mapping
	if m.ID = "id"; c.adopt != nil {
		c.adopt(&m)
	}
	s.awaitOrdersSent(m.ScopeSQL())
	s.awaitState(queue.Idle)
	assert.Equal(s.t, before, readByEndUser())
}

func TestNothingHarmlessIsAlerted(t *testing.T) {
	t.Parallel()
	for name, c := range harmless {
		t.Run(name, func(t *testing.T) {
			s := play(t, c)
			s.awaitOrdersSent("true")
			s.awaitState(queue.Idle)
			assert.Equal(t, queue.Idle, s.awaitProofAfter(time.Now().Add(scenarioGrace)).State)
			assert.Empty(t, s.received())
			s.assertRanOnce(len(s.deliveries()))
		})
	}
}

func TestAStandbyIsDenied(t *testing.T) {
	s, cluster := newSiteWithCluster(t)
	settings := s.config()
	settings.DatabaseURL = cluster.Standby(t).Database(t, s.Name).URL(s.role)
	s.embed(settings, nil)
	assert.Equal(t, queue.ReadOnly, s.awaitFiring(queue.Denied).Cause)
}

// That also makes a stale physical copy undetectable.
func TestAFailoverToAPhysicalCopyIsNoIncident(t *testing.T) {
	s, cluster := newSiteWithCluster(t)
	stop := s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	stop()
	s.Database = cluster.Clone(t).Database(t, s.Name)
	s.env["CANARYQ_DATABASE_URL"] = s.URL(s.role)
	s.embed(s.config(), nil)
	s.enqueue("mail", 1)
	s.awaitDoneOnce(1)
	assert.Empty(t, s.received())
}

// Rows may be moved out of a table on purpose, so that is only logged.
func TestARedefinedViewIsLoggedAndAReplacedTableIsAlerted(t *testing.T) {
	s := newSite(t)
	s.sql(ordersSQL + renamed + `CREATE VIEW orders AS TABLE base;` + regrant)
	s.adoptOrders(nil)
	process := s.startWorker()
	s.awaitOrdersSent("true")
	s.sql(`CREATE OR REPLACE VIEW orders AS SELECT * FROM base WHERE shop = 'north'`)
	s.awaitOutput(process, "view definition or partitions changed")
	assert.Empty(t, s.received())

	s.sql(`DROP VIEW orders; CREATE TABLE orders AS TABLE base;` + regrant)
	assert.Equal(t, queue.TableReplaced, s.awaitFiring(queue.Blind).Cause)
}
