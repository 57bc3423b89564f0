package e2e

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

func TestMain(m *testing.M) {
	becomeGoWorker()
	testenv.Main(m)
}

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
	Since                                         time.Time
	At                                            time.Time `json:"-"` // When it arrived.
}

// urlSecret is in the URLs of the handler and the webhook.
const urlSecret = testenv.Secret

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return siteOn(t, testenv.NewMigrated(t), testenv.Temporal(t))
}

// newSiteWithCluster has a PostgreSQL server of its own, to crash or copy.
func newSiteWithCluster(t *testing.T) (*site, *testenv.Cluster) {
	t.Helper()
	t.Parallel()
	cluster := testenv.NewCluster(t)
	return siteOn(t, cluster.NewDatabase(t), testenv.Temporal(t)), cluster
}

func siteOn(t *testing.T, db *testenv.Database, temporal *testenv.TemporalServer) *site {
	t.Helper()
	s := unmigratedSite(t, db, temporal)
	superuser, err := store.Open(t.Context(), db.AdminURL)
	require.NoError(t, err)
	defer superuser.Close()
	require.NoError(t, testenv.Migrate(t.Context(), superuser, admin.Roles{Workers: []string{s.role}}))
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

// with returns the site's environment with settings, given as name and value, changed.
func (s *site) with(settings ...string) testenv.Env {
	env := maps.Clone(s.env)
	for pair := range slices.Chunk(settings, 2) {
		env[pair[0]] = pair[1]
	}
	return env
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

const (
	blindfold   = `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY per_user ON canaryq.jobs USING (kind = current_setting('app.user', true))`
	unblindfold = `DROP POLICY per_user ON canaryq.jobs; ALTER TABLE canaryq.jobs DISABLE ROW LEVEL SECURITY`
)

func get(t *testing.T, url string) string {
	t.Helper()
	jar, err := cookiejar.New(nil) // So that a link that signs in can be followed, as a browser would.
	require.NoError(t, err)
	response, err := (&http.Client{Jar: jar}).Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}
