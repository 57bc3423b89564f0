package catalog_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The fixture's schema is on nobody's search path.
const schemaSQL = `
DROP SCHEMA IF EXISTS app, auth CASCADE;
CREATE SCHEMA app; CREATE SCHEMA auth;
GRANT USAGE ON SCHEMA app, auth TO PUBLIC;
CREATE FUNCTION auth.uid() RETURNS text LANGUAGE sql STABLE RETURN nullif(current_setting('request.user', true), '');
SET LOCAL search_path = app;
CREATE TABLE jobs (id int, org text, status text DEFAULT 'new', shard int DEFAULT 1, region varchar(8) DEFAULT 'eu');
INSERT INTO jobs SELECT n, (ARRAY['red', 'blue', 'green'])[n % 3 + 1] FROM generate_series(1, 9) n;
ALTER TABLE jobs OWNER TO :owner;
GRANT SELECT, UPDATE ON jobs TO :worker, :user, :other;
`

const (
	secured = `ALTER TABLE jobs ENABLE ROW LEVEL SECURITY;`
	perUser = secured + `CREATE POLICY own_rows ON jobs USING (org = auth.uid());`
	open    = perUser + `CREATE POLICY for_worker ON jobs TO :worker USING (true);`

	// These leave "jobs" as a view of "base" that :other owns, and as a partitioned table.
	asView = `ALTER TABLE jobs RENAME TO base; CREATE VIEW jobs AS SELECT * FROM base;
		ALTER VIEW jobs OWNER TO :other; GRANT SELECT, UPDATE ON jobs TO :worker, :user;`
	asPartitions = `ALTER TABLE jobs RENAME TO flat; CREATE TABLE jobs (LIKE flat) PARTITION BY LIST (org);
		CREATE TABLE reds PARTITION OF jobs FOR VALUES IN ('red'); CREATE TABLE rest PARTITION OF jobs DEFAULT;
		INSERT INTO jobs SELECT * FROM flat; GRANT SELECT, UPDATE ON jobs TO :worker, :user, :other;`
)

var jobsTable = mapping.Relation{Schema: "app", Name: "jobs"}

type fixture struct {
	*testenv.Database

	worker, user, owner, other string
}

func setup(t *testing.T, sql string) fixture {
	t.Helper()
	return setupIn(t, testenv.NewDatabase(t), sql)
}

// setupIn lets cases take turns in one database, since making one costs more than a case does.
func setupIn(t *testing.T, db *testenv.Database, sql string) fixture {
	t.Helper()
	f := fixture{db, db.Role(t, "worker"), db.Role(t, "user"), db.Role(t, "owner"), db.Role(t, "other")}
	f.Exec(t, f.expand(schemaSQL+sql))
	return f
}

func (f fixture) expand(s string) string {
	return strings.NewReplacer(":worker", f.worker, ":user", f.user, ":owner", f.owner, ":other", f.other).Replace(s)
}

// connect opens a connection as a worker would behind a pooler.
func (f fixture) connect(t *testing.T, role string) *pgx.Conn {
	t.Helper()
	config, err := pgx.ParseConfig(f.AdminURL)
	require.NoError(t, err)
	config.User, config.DefaultQueryExecMode = role, pgx.QueryExecModeExec
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	return conn
}

// audit runs as the worker, which has no special rights.
func (f fixture) audit(t *testing.T, target doctor.Target) doctor.Report {
	t.Helper()
	if target.Table.Name == "" {
		target.Table = jobsTable
	}
	db := testenv.Open(t, f.URL(f.worker))
	defer db.Close()
	report, err := catalog.Audit(t.Context(), db, target)
	require.NoError(t, err)
	return report
}

// examine runs a request in a transaction of its own.
func examine(t *testing.T, url string, request catalog.Request) (checkup doctor.Checkup) {
	t.Helper()
	require.NoError(t, testenv.Open(t, url).ReadOnly(t.Context(), func(tx pgx.Tx) (err error) {
		checkup, err = catalog.Examine(t.Context(), tx, request)
		return err
	}))
	return checkup
}

// reach is what a role gets done, in a transaction that is rolled back.
type reach struct {
	Read, Claimed, Completed int64
	Refusal                  string
}

func (f fixture) reach(t *testing.T, role string, table mapping.Relation, where string) reach {
	t.Helper()
	conn := f.connect(t, role)
	defer conn.Close(t.Context())
	return work(t, conn, table, where)
}

func work(t *testing.T, conn *pgx.Conn, table mapping.Relation, where string) reach {
	t.Helper()
	_, err := conn.Exec(t.Context(), "BEGIN")
	require.NoError(t, err)
	var r reach
	run := func(format string) int64 {
		tag, err := conn.Exec(t.Context(), fmt.Sprintf(format, table.SQL(), where))
		if err != nil && r.Refusal == "" {
			r.Refusal = err.Error()
		}
		return tag.RowsAffected()
	}
	r.Read = run("SELECT id FROM %s WHERE (%s\n)")
	r.Claimed = run("UPDATE %[1]s SET status = 'busy' WHERE id IN (SELECT id FROM %[1]s WHERE (%[2]s\n) FOR NO KEY UPDATE)")
	r.Completed = run("UPDATE %s SET status = 'done' WHERE status = 'busy' AND (%s\n) RETURNING id")
	_, err = conn.Exec(t.Context(), "ROLLBACK")
	require.NoError(t, err)
	return r
}

func all(n int) reach { return reach{Read: int64(n), Claimed: int64(n), Completed: int64(n)} }

// bystanders is what every other role gets done, with a request's context and without.
func (f fixture) bystanders(t *testing.T, tables ...mapping.Relation) map[string]reach {
	t.Helper()
	seen := map[string]reach{}
	for _, role := range []string{f.user, f.other} {
		conn := f.connect(t, role)
		for _, setting := range []string{`RESET ALL`, `SET request."user" = 'red'; SET app.org = 'red'`} {
			require.NoError(t, conn.PgConn().Exec(t.Context(), setting).Close())
			for _, table := range tables {
				r := work(t, conn, table, "true")
				r.Refusal = "" // No rows is no rows, with an error or without.
				seen[role+" "+table.Name+" "+setting] = r
			}
		}
		require.NoError(t, conn.Close(t.Context()))
	}
	return seen
}

func script(report doctor.Report) string {
	return doctor.Checkup{Reports: []doctor.Report{report}}.Script()
}

func worst(report doctor.Report) doctor.Severity {
	if len(report.Findings) == 0 {
		return doctor.Note
	}
	return report.Findings[0].Severity
}

func requirePrintable(t *testing.T, s string) {
	t.Helper()
	require.False(t, strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }), "%q", s)
}
