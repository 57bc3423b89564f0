package server_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Each token has the planted secret, so a log that quotes one fails the test.
var tokens = map[access.Role]string{
	access.Admin: "admin-token-" + testenv.Secret, access.Producer: "producer-token-" + testenv.Secret, access.Viewer: "viewer-token-" + testenv.Secret,
}

// hostile would run a script, break out of an attribute or a string, and reverse the text after it.
const hostile = `<img src=x onerror="window.pwned=1">"'></a></pre><script>window.pwned=1</script>{{.}}` + "\u202e"

// maxWaits is still more than the pool has connections.
const maxWaits = 30

// A site is a migrated database and a server on it.
type site struct {
	*testenv.Database
	owner    *store.DB
	role     string
	temporal string
	server   *server.Server
	url      string
	log      *lockedLog
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// newSite takes Temporal's address, at which nothing need listen.
func newSite(t *testing.T, temporal string) *site {
	t.Helper()
	s := &site{Database: testenv.NewMigrated(t), temporal: temporal, log: &lockedLog{}}
	s.role, s.owner = s.Role(t, "worker"), testenv.Open(t, s.AdminURL)
	require.NoError(t, testenv.Migrate(t.Context(), s.owner, admin.Roles{Workers: []string{s.role}}))
	s.server, _ = s.serve(t, server.Config{})
	s.url = s.server.LocalURL()
	return s
}

func (s *site) serve(t *testing.T, config server.Config) (running *server.Server, stop func()) {
	t.Helper()
	return s.serveAt(t, s.URL(s.role), config)
}

func (s *site) serveAt(t *testing.T, databaseURL string, config server.Config) (running *server.Server, stop func()) {
	t.Helper()
	config.Address, config.Tokens = "127.0.0.1:0", tokens
	running, err := server.New(t.Context(), server.Options{
		Config: config, DatabaseURL: databaseURL, Queue: "mail", Version: "test", Temporal: client.Options{HostPort: s.temporal, Namespace: client.DefaultNamespace},
		Logger: slog.New(slog.NewTextHandler(io.MultiWriter(s.log, t.Output(), testenv.Recording(t, "the server's log")), nil)),
	})
	require.NoError(t, err)
	running.LimitWaits(maxWaits)
	return running, background(t, running.Run)
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func (s *site) work(t *testing.T, handler jobs.Handler, change func(*worker.Config)) (stop func()) {
	settings := worker.DefaultConfig()
	settings.DatabaseURL, settings.Queues, settings.HTTPAddress, settings.ShutdownGrace = s.URL(s.role), []string{"mail"}, worker.Off, 0
	change(&settings)
	w := worker.New(settings)
	w.Temporal, w.Logger = &client.Options{HostPort: s.temporal, Namespace: client.DefaultNamespace}, slog.New(slog.DiscardHandler)
	w.Handle(worker.AnyKind, handler)
	return background(t, w.Run)
}

type orders struct {
	Fail, Answer string
	Hang         bool
}

// obey does what a job's payload says.
func obey(ctx context.Context, _ jobs.Job, do orders) error {
	switch {
	case do.Fail != "":
		return jobs.Permanent(errors.New(do.Fail))
	case do.Answer != "":
		return jobs.SetResult(ctx, map[string]string{"answer": do.Answer})
	case do.Hang:
		if err := jobs.ReportProgress(ctx, map[string]int{"done": 13, "total": 20}); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func (s *site) enqueue(t *testing.T, request jobs.Request) string {
	t.Helper()
	id, err := jobs.Enqueue(t.Context(), s.Admin, request)
	require.NoError(t, err)
	return id
}

func (s *site) awaitState(t *testing.T, id string, state jobs.State) {
	t.Helper()
	testenv.Eventually(t, "job "+id+" is "+string(state), func() bool { return s.stateOf(t, id) == state })
}

func (s *site) stateOf(t *testing.T, id string) jobs.State {
	t.Helper()
	return testenv.Scalar[jobs.State](t, s.Database, `SELECT state FROM canaryq.jobs WHERE id = $1::text::bigint`, id)
}

// adopt makes a table with the queue's name, and adopts it.
func (s *site) adopt(t *testing.T, name string, watch bool) {
	t.Helper()
	s.Exec(t, `CREATE TABLE `+name+` (id text PRIMARY KEY, kind text NOT NULL, payload jsonb NOT NULL DEFAULT '{}', tenant text,
		status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')));
		GRANT SELECT, UPDATE ON `+name+` TO `+s.role)
	plan, err := adopt.Prepare(t.Context(), s.owner, adopt.Options{Table: name, Queue: name, WorkerRole: s.role, Watch: watch}, nil)
	require.NoError(t, err)
	require.NoError(t, admin.Adopt(t.Context(), s.owner, admin.Adoption{Queue: name, WorkerRole: s.role, Mapping: plan.Mapping}))
}

// A reply is a whole answer.
type reply struct {
	status int
	header http.Header
	body   string
}

var unredirected = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// call sends "METHOD /path" with a role's token, and with headers given as name and value.
func (s *site) call(t *testing.T, role access.Role, call, body string, headers ...string) reply {
	t.Helper()
	method, path, _ := strings.Cut(call, " ")
	if strings.HasPrefix(path, "/") {
		path = s.url + path
	}
	request, err := http.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body))
	require.NoError(t, err)
	if role != "" {
		request.Header.Set("Authorization", "Bearer "+tokens[role])
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := unredirected.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, string(content)}
}
