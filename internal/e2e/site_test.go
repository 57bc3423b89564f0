package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A site is one installation: a migrated database, a queue, and the endpoints
// that its jobs and alerts go to.
type site struct {
	*testenv.Database
	t        *testing.T
	temporal *testenv.TemporalServer
	queue    string
	role     string
	controls *starter.Queue
	env      testenv.Env

	mu     sync.Mutex
	runs   map[string]int
	alerts []alert
}

type alert struct {
	ID                                            string // The webhook-id.
	Status, Incident, Queue, Summary, Fix, Worker string
	State                                         queue.State
	Cause                                         queue.Cause
	Tier                                          int
	At                                            time.Time `json:"-"` // When it arrived.
}

// urlSecret is in the URLs of the handler and the webhook.
const urlSecret = testenv.Secret

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return siteOn(t, testenv.NewDatabase(t), testenv.Temporal(t))
}

func siteOn(t *testing.T, db *testenv.Database, temporal *testenv.TemporalServer) *site {
	t.Helper()
	s := unmigratedSite(t, db, temporal)
	superuser, err := store.Open(t.Context(), db.AdminURL)
	require.NoError(t, err)
	defer superuser.Close()
	require.NoError(t, admin.Migrate(t.Context(), superuser, admin.Roles{Workers: []string{s.role}}))
	return s
}

func unmigratedSite(t *testing.T, db *testenv.Database, temporal *testenv.TemporalServer) *site {
	t.Helper()
	s := &site{Database: db, t: t, temporal: temporal, queue: testenv.Name(t), role: db.Role(t, "worker"), runs: map[string]int{}}
	s.controls = starter.New(temporal.Client, s.queue)
	t.Cleanup(s.postMortem)
	t.Cleanup(s.assertNoLeak)
	webhook := testenv.Recording(t, "an alert")

	s.env = testenv.Env{
		"CANARYQ_DATABASE_URL": db.URL(s.role), "CANARYQ_QUEUE": s.queue, "TEMPORAL_ADDRESS": temporal.Address,
		"CANARYQ_HTTP_ADDRESS": "off",
		"CANARYQ_HANDLER_URL":  s.serve(func(_ http.ResponseWriter, r *http.Request) { s.ran(decode[jobs.Job](t, r.Body)) }),
		"CANARYQ_ALERT_WEBHOOK_URL": s.serve(func(_ http.ResponseWriter, r *http.Request) {
			received := decode[alert](t, io.TeeReader(r.Body, webhook))
			s.mu.Lock()
			defer s.mu.Unlock()
			received.ID, received.At = r.Header.Get("webhook-id"), time.Now()
			s.alerts = append(s.alerts, received)
		}),
	}
	return s
}

func (s *site) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	s.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL + "/" + urlSecret
}

func decode[T any](t *testing.T, r io.Reader) (value T) {
	assert.NoError(t, json.NewDecoder(r).Decode(&value))
	return value
}

// ran counts a delivery.
func (s *site) ran(job jobs.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs[job.ID]++
}

func (s *site) deliveries() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.runs)
}

// received drops duplicates as the docs advise: on a busy machine, a worker may alert directly beside Temporal.
func (s *site) received() []alert {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(s.alerts), func(a alert) bool {
		duplicate := seen[a.ID]
		seen[a.ID] = true
		return duplicate
	})
}

// senders is the set of workers that the alerts name.
func (s *site) senders() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	workers := map[string]bool{}
	for _, a := range s.alerts {
		workers[a.Worker] = true
	}
	return workers
}

func (s *site) signal(action queue.Action) {
	s.t.Helper()
	require.NoError(s.t, s.temporal.Client.SignalWorkflow(s.t.Context(), queue.OrchestratorID(s.queue), "", queue.SignalControl, queue.Control{Action: action}))
}

// with returns the site's environment with settings, given as name and value, changed.
func (s *site) with(settings ...string) testenv.Env {
	env := maps.Clone(s.env)
	for pair := range slices.Chunk(settings, 2) {
		env[pair[0]] = pair[1]
	}
	return env
}

// startWorker runs `canaryq worker`.
func (s *site) startWorker(settings ...string) *testenv.Process {
	s.t.Helper()
	process := testenv.Start(s.t, s.with(settings...), "worker")
	s.awaitOutput(process, "worker started")
	return process
}

func (s *site) awaitOutput(process *testenv.Process, text string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the output has "+text, func() bool { return strings.Contains(process.Output(), text) })
}

// config is for a worker in this process.
func (s *site) config() worker.Config {
	settings := worker.DefaultConfig()
	settings.DatabaseURL, settings.Queues, settings.HTTPAddress = s.env["CANARYQ_DATABASE_URL"], []string{s.queue}, "off"
	settings.Alerts.WebhookURL = s.env["CANARYQ_ALERT_WEBHOOK_URL"]
	return settings
}

// embed runs a worker in this process, with one handler for every kind.
func (s *site) embed(settings worker.Config, handler jobs.Handler) (stop func()) {
	w := worker.New(settings)
	w.Handle(worker.AnyKind, func(ctx context.Context, job jobs.Job) error {
		s.ran(job)
		if handler == nil {
			return nil
		}
		return handler(ctx, job)
	})
	return s.run(w)
}

func (s *site) run(w *worker.Worker) (stop func()) {
	w.Temporal = cmp.Or(w.Temporal, &client.Options{})
	w.Temporal.HostPort, w.Temporal.Namespace = s.temporal.Address, client.DefaultNamespace
	w.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(s.t.Output(), testenv.Recording(s.t, "a worker's log")), nil))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s.t, w.Run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}

// cli runs a command that must succeed, and returns what it printed.
func (s *site) cli(args ...string) string {
	s.t.Helper()
	return s.cliIn(s.env, args...)
}

func (s *site) cliAsAdmin(args ...string) string {
	s.t.Helper()
	return s.cliIn(s.with("CANARYQ_DATABASE_URL", s.AdminURL), args...)
}

func (s *site) cliIn(env testenv.Env, args ...string) string {
	s.t.Helper()
	result := testenv.Run(s.t, env, args...)
	require.Zero(s.t, result.Code, "%v: %s%s", args, result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

// answered repeats a command until a worker answers in time, as on a busy machine it may not.
func (s *site) answered(args ...string) (result testenv.Result) {
	s.t.Helper()
	testenv.Eventually(s.t, "a worker answers", func() bool {
		result = testenv.Run(s.t, s.env, args...)
		return !strings.Contains(result.Stdout, string(queue.NoWorker)) && !strings.Contains(result.Stdout, "no live worker")
	})
	return result
}

// sql runs as the superuser, with {worker} and {queue} filled in.
func (s *site) sql(sql string) {
	s.t.Helper()
	s.Exec(s.t, s.expand(sql))
}

func (s *site) expand(sql string) string {
	return strings.NewReplacer("{worker}", s.role, "{queue}", s.queue).Replace(sql)
}

func (s *site) enqueue(kind string, n int) {
	s.t.Helper()
	s.Exec(s.t, `SELECT canaryq.enqueue($1, '{"card": "4111-secret"}', $2) FROM generate_series(1, $3::int)`, kind, s.queue, n)
}

func (s *site) jobs(where string) int {
	s.t.Helper()
	return s.Count(s.t, `SELECT count(*) FROM canaryq.jobs WHERE `+where)
}

func (s *site) awaitJobs(n int, where string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the jobs have "+where, func() bool { return s.jobs(where) == n })
}

// awaitDoneOnce waits for n jobs to be done, and holds that each ran once.
func (s *site) awaitDoneOnce(n int) {
	s.t.Helper()
	s.awaitJobs(n, "state = 'done'")
	s.assertRanOnce(n)
}

func (s *site) assertRanOnce(n int) {
	s.t.Helper()
	runs := s.deliveries()
	assert.Len(s.t, runs, n)
	maps.DeleteFunc(runs, func(_ string, times int) bool { return times == 1 })
	assert.Empty(s.t, runs, "these ran more than once")
}

func (s *site) awaitStatus(what string, holds func(starter.Status) bool) (status starter.Status) {
	s.t.Helper()
	testenv.Eventually(s.t, "the queue is "+what, func() bool {
		var err error
		status, err = s.controls.Status(s.t.Context())
		return err == nil && holds(status)
	})
	return status
}

func (s *site) awaitState(state queue.State) starter.Status {
	s.t.Helper()
	return s.awaitStatus(string(state), func(status starter.Status) bool { return status.State == state })
}

// awaitProofAfter waits for a verdict made later than at, checked by the loop itself.
func (s *site) awaitProofAfter(at time.Time) starter.Status {
	s.t.Helper()
	return s.awaitStatus("checked again", func(status starter.Status) bool {
		if time.Now().After(at) && !status.CheckedAt.After(at) {
			assert.NoError(s.t, s.controls.Wake(s.t.Context()))
		}
		return status.CheckedAt.After(at)
	})
}

func (s *site) awaitAlert(what string, matches func(alert) bool) (found alert) {
	s.t.Helper()
	testenv.Eventually(s.t, "an alert: "+what, func() bool {
		alerts := s.received()
		i := slices.IndexFunc(alerts, matches)
		if i >= 0 {
			found = alerts[i]
		}
		return i >= 0
	})
	return found
}

func (s *site) awaitFiring(state queue.State) alert {
	s.t.Helper()
	return s.awaitAlert(string(state), func(a alert) bool { return a.Status == "firing" && a.State == state })
}

func (s *site) awaitResolved() alert {
	s.t.Helper()
	return s.awaitAlert("resolved", func(a alert) bool { return a.Status == "resolved" })
}

func (s *site) history(workflowID, runID string) *history.History {
	s.t.Helper()
	var all history.History
	for events := s.temporal.Client.GetWorkflowHistory(s.t.Context(), workflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(s.t, err)
		all.Events = append(all.Events, event)
	}
	return &all
}

// historyHas reports whether the queue's workflow has started, and has this text in its history.
func (s *site) historyHas(text string) bool {
	s.t.Helper()
	run, err := s.controls.Run(s.t.Context())
	return err == nil && run.Running() && strings.Contains(s.history(queue.OrchestratorID(s.queue), run.ID).String(), text)
}

const (
	blindfold   = `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY per_user ON canaryq.jobs USING (kind = current_setting('app.user', true))`
	unblindfold = `DROP POLICY per_user ON canaryq.jobs; ALTER TABLE canaryq.jobs DISABLE ROW LEVEL SECURITY`
)
