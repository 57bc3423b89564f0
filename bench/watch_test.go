package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/bench/workload"
	"github.com/canaryq/canaryq/internal/testenv"
)

// These tests are here because only this module may import River.

func TestMain(m *testing.M) { testenv.Main(m) }

var otherLibraries = flag.Bool("libraries", false, "also watch the libraries in testdata/libraries, which make soak installs")

// A library is a real queue library. Its worker serves the lane "served", and not "forgotten".
type library struct {
	preset string
	jobs   string   // The rows of its unfinished jobs.
	blind  []string // Tables on which a policy stops its worker.

	migrate func()
	work    func() (stop func())
	add     func(url, lane string)
	hold    func() // Adds jobs that rightly wait for longer than the grace period, and then run.
}

func TestWatchingARealRiver(t *testing.T) {
	t.Parallel()
	db, role := libraryDatabase(t)
	producer := must(river.NewClient(riverpgxv5.New(db.Admin), &river.Config{Logger: quiet}))
	watchLibrary(t, db, role, library{
		preset: "river", jobs: `river_job WHERE state <> 'completed'`, blind: []string{"river_job"},
		migrate: func() {
			must(must(rivermigrate.New(riverpgxv5.New(db.Pool(t, role)), &rivermigrate.Config{Logger: quiet})).Migrate(t.Context(), rivermigrate.DirectionUp, nil))
		},
		work: func() func() {
			workers := river.NewWorkers()
			river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[workload.Args]) error { return nil }))
			worker := must(river.NewClient(riverpgxv5.New(db.Pool(t, role)), &river.Config{
				Workers: workers, Queues: map[string]river.QueueConfig{"served": {MaxWorkers: 5}}, Logger: quiet,
			}))
			require.NoError(t, worker.Start(context.Background()))
			return func() { assert.NoError(t, worker.Stop(context.Background())) }
		},
		add: func(_, lane string) {
			must(producer.Insert(t.Context(), workload.Args{}, &river.InsertOpts{Queue: lane}))
		},
		hold: func() {
			require.NoError(t, producer.QueuePause(t.Context(), "served", nil))
			must(producer.Insert(t.Context(), workload.Args{}, &river.InsertOpts{Queue: "served"}))
			time.Sleep(stallAfter + 3*time.Second)
			require.NoError(t, producer.QueueResume(t.Context(), "served", nil))
		},
	})
}

func TestWatchingOtherRealLibraries(t *testing.T) {
	if !*otherLibraries {
		t.Skip("run make soak")
	}
	graphile := library{
		preset: "graphile-worker", jobs: "graphile_worker._private_jobs",
		blind: []string{"graphile_worker._private_tasks", "graphile_worker._private_jobs"},
	}
	boss := func(blind string) library {
		return library{preset: "pg-boss", jobs: `pgboss.job WHERE state <> 'completed' AND name NOT LIKE '\_\_%'`, blind: []string{blind}}
	}
	for command, l := range map[string]library{
		"node24 graphile-worker.mjs graphile-worker-0.16": graphile,
		"node24 graphile-worker.mjs graphile-worker-0.18": graphile,
		"node24 pg-boss.mjs pg-boss-10":                   boss("pgboss.job"),
		"node24 pg-boss.mjs pg-boss-12.27":                boss("pgboss.job_common"),
		"node24 pg-boss.mjs pg-boss-12.40":                boss("pgboss.job_common"),
		"ruby delayed-job.rb":                             {preset: "delayed-job", jobs: "delayed_jobs", blind: []string{"delayed_jobs"}},
		"php laravel.php":                                 {preset: "laravel", jobs: "jobs", blind: []string{"jobs"}},
	} {
		words := strings.Fields(command)
		t.Run(words[len(words)-1], func(t *testing.T) {
			t.Parallel()
			db, role := libraryDatabase(t)
			program, args := testenv.Program(t, words[0]), slices.Clip(append([]string{"testdata/libraries/" + words[1]}, words[2:]...))
			run := func(url string, command ...string) {
				result := testenv.RunProgram(t, testenv.Env{"DATABASE_URL": url}, program, append(args, command...)...)
				require.Zero(t, result.Code, result.Stdout+result.Stderr)
			}
			l.migrate = func() { run(db.URL(role), "migrate") }
			l.add = func(url, lane string) { run(url, "add", lane) }
			l.hold = func() { run(db.URL(role), "hold") }
			l.work = func() func() {
				worker := testenv.StartProgram(t, testenv.Env{"DATABASE_URL": db.URL(role)}, program, append(args, "work")...)
				return func() { worker.Signal(syscall.SIGKILL); worker.Wait(t) }
			}
			watchLibrary(t, db, role, l)
		})
	}
}

// libraryDatabase returns a database, and a role that may run its own migrations there.
func libraryDatabase(t *testing.T) (*testenv.Database, string) {
	db := testenv.NewDatabase(t)
	role := db.Role(t, "app")
	db.Exec(t, "ALTER DATABASE "+db.Name+" OWNER TO "+role)
	return db, role
}

const stallAfter = 4 * time.Second

// watchLibrary takes a library through healthy work, a lane with no worker, and blindness with its cure.
func watchLibrary(t *testing.T, db *testenv.Database, role string, l library) {
	alerts := newAlertLog(t)
	admin := testenv.Env{"CANARYQ_DATABASE_URL": db.AdminURL, "CANARYQ_QUEUE": testenv.Name(t)}
	env := testenv.Env{
		"CANARYQ_DATABASE_URL": db.URL(role), "CANARYQ_QUEUE": admin["CANARYQ_QUEUE"], "TEMPORAL_ADDRESS": testenv.Temporal(t).Address,
		"CANARYQ_ALERT_WEBHOOK_URL": alerts.url, "CANARYQ_HTTP_ADDRESS": "off", "CANARYQ_STALL_AFTER": stallAfter.String(),
	}
	l.migrate()
	for _, call := range [][]string{{"migrate"}, {"adopt", "--preset", l.preset, "--apply"}} {
		result := testenv.Run(t, admin, append(call, "--worker-role", role)...)
		require.Zero(t, result.Code, result.Stderr)
		require.NotContains(t, result.Stdout, "Warning")
	}
	watcher := testenv.Start(t, env, "worker")
	stop := l.work()
	defer func() { stop() }()
	unfinished := func() int { return db.Count(t, "SELECT count(*) FROM "+l.jobs) }
	drained := func(what string) { testenv.Eventually(t, what, func() bool { return unfinished() == 0 }) }

	l.add(db.URL(role), "served")
	drained("the library works a job")
	testenv.Eventually(t, "the watcher is healthy", func() bool { return testenv.Run(t, env, "status").Code == 0 })
	l.hold()
	drained("the jobs that rightly waited have run")
	require.NotContains(t, watcher.Output(), "nobody takes")
	require.Empty(t, alerts.all())

	l.add(db.URL(role), "forgotten")
	testenv.Eventually(t, "the lane with no worker is reported", func() bool {
		l.add(db.URL(role), "served")
		return alerts.have("stalled", `1 due job in `, `in lane "forgotten".`)
	})
	db.Exec(t, "DELETE FROM "+l.jobs)

	stop()
	for _, table := range l.blind {
		db.Exec(t, fmt.Sprintf(`ALTER TABLE %[1]s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY open ON %[1]s USING (true);
			CREATE POLICY per_tenant ON %[1]s AS RESTRICTIVE FOR SELECT USING (current_setting('app.tenant', true) = 'acme')`, table))
		testenv.Eventually(t, "the policy on "+table+" is named", func() bool {
			return strings.Contains(testenv.Run(t, env, "status").Stdout, table+": restrictive policy per_tenant")
		})
		if table == l.blind[0] {
			stop = l.work()
			l.add(db.AdminURL, "served")
			testenv.Eventually(t, "the alert says so", func() bool { return alerts.have("blind", table, "per_tenant") })
			time.Sleep(2 * time.Second)
			require.Equal(t, 1, unfinished(), "the library has not seen the job")
		}
	}
	cure := testenv.Run(t, env, "doctor", "--sql").Stdout
	unmapped := testenv.Env{"CANARYQ_DATABASE_URL": db.URL(role)}
	assert.Equal(t, cure, testenv.Run(t, unmapped, "doctor", "--sql", "--table", strings.Fields(l.jobs)[0]).Stdout, "it needs no mapping")
	db.Exec(t, cure)
	stop() // graphile-worker reads its tasks only as it starts.
	stop = l.work()
	drained("the script cures the library")
	testenv.Eventually(t, "the watcher is healthy again", func() bool { return testenv.Run(t, env, "status").Code == 0 })
}

type alert struct{ State, Summary string }

// An alertLog is a webhook that keeps what it is sent.
type alertLog struct {
	url    string
	mu     sync.Mutex
	alerts []alert
}

func newAlertLog(t *testing.T) *alertLog {
	log := &alertLog{}
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var received alert
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&received))
		log.mu.Lock()
		defer log.mu.Unlock()
		log.alerts = append(log.alerts, received)
	}))
	t.Cleanup(hook.Close)
	log.url = hook.URL
	return log
}

func (l *alertLog) all() []alert {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.alerts)
}

func (l *alertLog) have(state string, phrases ...string) bool {
	return slices.ContainsFunc(l.all(), func(a alert) bool {
		return a.State == state && !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(a.Summary, phrase) })
	})
}
