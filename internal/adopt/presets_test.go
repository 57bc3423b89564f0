package adopt_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// A layout is a copy, in testdata/layouts, of the columns and indexes that matter in a library's
// tables. The jobs that wait for a worker have ids under 10, job 99 is stuck, and the rest rightly wait or run.
type layout struct {
	file, preset, table string
	waiting             string // As lane:id. Jobs that wait for the scheduler have the lane *.
}

var layouts = []layout{
	{"river", "river", "river_job", "*:3 a:1 b:2"},
	{"graphile-worker", "graphile-worker", "_private_jobs", "a:1 b:2"},
	{"graphile-worker", "graphile-worker", "jobs", "a:1 b:2"},
	{"pg-boss-9", "pg-boss", "job", "a:1 b:2"},
	{"pg-boss-12.27", "pg-boss", "job", "a:1 b:2"},
	{"pg-boss-12.40", "pg-boss", "job", "a:1 b:2"},
	{"pgmq", "pgmq", "q_mail", ":1 :2"},
	{"oban", "oban", "oban_jobs", "*:3 a:1 b:2"},
	{"solid-queue", "solid-queue", "solid_queue_jobs", "*:3 a:1 b:2"},
	{"good-job", "good-job", "good_jobs", ":3 a:1 b:2"},
	{"procrastinate", "procrastinate", "procrastinate_jobs", "a:1 b:2"},
	{"delayed-job", "delayed-job", "delayed_jobs", ":3 a:1 b:2"},
	{"laravel", "laravel", "jobs", "a:1 b:2"},
}

func (l layout) name() string { return l.file + "/" + l.table }

// sql returns what makes the tables and their rows, and what adds a row for each n in a table named backlog.
func (l layout) sql(t *testing.T) (tables, backlog string) {
	sql, err := os.ReadFile("testdata/layouts/" + l.file + ".sql")
	require.NoError(t, err)
	tables, backlog, _ = strings.Cut(string(sql), "-- backlog")
	return tables, backlog
}

func TestPresetsPickTheJobsThatWaitAndThoseThatAreStuck(t *testing.T) {
	f := setupWatch(t)
	for _, l := range layouts {
		t.Run(l.name(), func(t *testing.T) {
			tables, _ := l.sql(t)
			f.install(t, tables)
			plan, watcher := f.watch(t, adopt.Options{Table: "app." + l.table})
			assert.Equal(t, l.preset, plan.Preset)
			assert.Empty(t, plan.Warnings)
			assert.Equal(t, plan.Mapping, f.plan(t, adopt.Options{Table: "app." + l.table, Preset: l.preset}).Mapping)
			assert.Equal(t, l.waiting, heads(t, watcher))
			assert.Equal(t, strings.Count(l.waiting, ":"), *plan.Due)
			if l.preset != "pgmq" {
				assert.Equal(t, "b:99", stuck(t, watcher))
			}
			_, err := f.prepare(t, adopt.Options{Table: "app." + l.table, Done: "completed"})
			requireStop(t, err, "--preset none")

			if l.table == "jobs" && l.preset == "graphile-worker" {
				return // A view takes no policy.
			}
			f.Exec(t, fmt.Sprintf(`ALTER TABLE app.%[1]s ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON app.%[1]s USING (current_user = '%[2]s')`, l.table, f.worker))
			assert.ElementsMatch(t, strings.Fields(strings.Replace(l.waiting, "*", "a", 1)), strings.Fields(heads(t, watcher)), "one pass finds the same jobs")

			_, watcher = f.watch(t, adopt.Options{Table: "app." + l.table, Where: plan.Mapping.ID + " NOT IN (2, 99)"})
			assert.Equal(t, queue.Working, monitor.Prove(t.Context(), f.db, "mail").State, "a policy that admits the worker is no alarm")
			f.Exec(t, `ALTER TABLE app.`+l.table+` DISABLE ROW LEVEL SECURITY`)
			assert.Equal(t, l.waiting[:strings.LastIndex(l.waiting, " ")], heads(t, watcher), "the scope leaves a job out")
			assert.Empty(t, stuck(t, watcher))
		})
	}
}

func TestPresetsCountLongLanesWhateverTheLaneColumn(t *testing.T) {
	f := setupWatch(t)
	for _, l := range layouts {
		tables, backlog := l.sql(t)
		f.install(t, tables+`CREATE VIEW backlog AS SELECT n FROM generate_series(100, 599) n;`+backlog)
		lanes := []string{"", adopt.None}
		if l.preset != "pgmq" && l.file != "pg-boss-9" && l.preset != "laravel" {
			lanes = append(lanes, "priority")
		}
		for _, lane := range lanes {
			plan, watcher := f.watch(t, adopt.Options{Table: "app." + l.table, Lane: lane})
			snapshot, err := watcher.Observe(t.Context())
			require.NoError(t, err, l.name(), lane)
			// A long lane's count takes in the few rows that rightly wait in it.
			assert.InDelta(t, *plan.Due+3, snapshot.Counts.Due, 3, "%s by %q", l.name(), lane)
			assert.Equal(t, l.preset != "pgmq", strings.HasSuffix(stuck(t, watcher), ":99"), "%s by %q", l.name(), lane)
		}
	}
}

func TestAPolicyOnAnyTableOfALibraryIsNamedAndOneScriptCuresAll(t *testing.T) {
	f := setupWatch(t)
	for _, l := range layouts {
		t.Run(l.name(), func(t *testing.T) {
			sql, _ := l.sql(t)
			f.install(t, sql)
			_, watcher := f.watch(t, adopt.Options{Table: "app." + l.table})
			tables := testenv.Scalar[[]string](t, f.Database, `SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'app'`)
			for _, table := range tables {
				f.Exec(t, fmt.Sprintf(`ALTER TABLE app.%[1]s ENABLE ROW LEVEL SECURITY;
					CREATE POLICY tenant_%[1]s ON app.%[1]s USING (current_setting('app.tenant', true) = 'acme')`, table))
				verdict := monitor.Prove(t.Context(), f.db, "mail")
				assert.Equal(t, queue.Blind, verdict.State, table)
				assert.Contains(t, verdict.Summary, "app."+table+": policy tenant_"+table)
				f.Exec(t, `ALTER TABLE app.`+table+` DISABLE ROW LEVEL SECURITY`)
			}
			for _, table := range tables {
				f.Exec(t, `ALTER TABLE app.`+table+` ENABLE ROW LEVEL SECURITY`)
			}
			report, err := watcher.Audit(t.Context(), f.worker)
			require.NoError(t, err)
			f.Exec(t, doctor.Checkup{Reports: []doctor.Report{report}}.Script())

			verdict := monitor.Prove(t.Context(), f.db, "mail")
			// No library works these tables, so on a slow machine their due jobs count as not taken.
			assert.Contains(t, []queue.Cause{"", queue.RowsStuck, queue.NotTaken}, verdict.Cause, verdict.Summary)
			assert.Equal(t, 4*len(tables), f.Count(t, `SELECT count(*) FROM pg_policies WHERE policyname LIKE 'canaryq%'`), "for each command")
		})
	}
}

func TestAPolicyThatOnlyStopsClaimsBlindsALibrary(t *testing.T) {
	f := setupWatch(t)
	sql, _ := layouts[0].sql(t)
	f.install(t, sql+`DELETE FROM river_job WHERE id = 99; ALTER TABLE river_job ENABLE ROW LEVEL SECURITY; CREATE POLICY look ON river_job FOR SELECT USING (true)`)
	f.watch(t, adopt.Options{Preset: "river"})
	assert.Equal(t, queue.UpdatesHidden, monitor.Prove(t.Context(), f.db, "mail").Cause)

	f.Exec(t, `REVOKE INSERT, UPDATE, DELETE ON app.river_job FROM `+f.worker+`;
		REVOKE ALL ON app.river_leader FROM `+f.worker+`; ALTER TABLE app.river_leader ENABLE ROW LEVEL SECURITY`)
	assert.Equal(t, queue.Working, monitor.Prove(t.Context(), f.db, "mail").State, "a role that only looks is not the library's")
}

func TestAPresetFindsItsTable(t *testing.T) {
	f := setup(t)
	for schema, l := range map[string]layout{"pgmq": {file: "pgmq"}, "graphile_worker": {file: "graphile-worker"}} {
		sql, _ := l.sql(t)
		f.Exec(t, "CREATE SCHEMA "+schema+"; SET LOCAL search_path = "+schema+";"+sql)
	}
	assert.Equal(t, "graphile_worker._private_jobs", f.plan(t, adopt.Options{Preset: "Graphile_Worker"}).Mapping.Table.String())
	assert.Equal(t, "pgmq.q_mail", f.plan(t, adopt.Options{Preset: "pgmq"}).Mapping.Table.String())

	f.adopted = adoptions{"mail": f.plan(t, adopt.Options{Table: "graphile_worker.jobs"}).Mapping}
	assert.Equal(t, "graphile_worker.jobs", f.plan(t, adopt.Options{Preset: "graphile-worker"}).Mapping.Table.String(), "a queue stays on its table")
	f.adopted = nil

	f.Exec(t, `CREATE TABLE pgmq.q_sms (LIKE pgmq.q_mail)`)
	_, err := f.prepare(t, adopt.Options{Preset: "pgmq"})
	requireStop(t, err, `"pgmq.q_mail", "pgmq.q_sms"`)
	_, err = f.prepare(t, adopt.Options{Preset: "pgmq", Table: "pgmq.a_mail"})
	requireStop(t, err, "lacks the columns")
}
