package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

const (
	examples   = "../../examples/"
	signingKey = "whsec_c2l4dGVlbiBieXRlcyBhbmQgc29tZSBtb3Jl"
)

func buildExample(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	out, err := exec.CommandContext(t.Context(), "go", "-C", examples+name, "build", "-buildvcs=false", "-ldflags=-s", "-o", path).CombinedOutput()
	require.NoError(t, err, string(out))
	return path
}

func TestTheGoExamples(t *testing.T) {
	s := newSite(t)
	worker := testenv.StartProgram(t, s.with("CANARYQ_HANDLER_URL", ""), buildExample(t, "worker"))
	s.awaitOutput(worker, "worker started")
	service := testenv.StartProgram(t, s.env, buildExample(t, "service"))
	require.Zero(t, service.Wait(t))
	s.awaitOutput(worker, "welcomed user 7\njob 1 took")
}

func TestThePythonExampleVerifiesTheSignature(t *testing.T) {
	s := newSite(t)
	address := testenv.FreeAddress(t)
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	python := testenv.StartProgram(t, testenv.Env{"CANARYQ_HANDLER_SECRET": signingKey}, testenv.Program(t, "python3"), examples+"python/handler.py", port)
	s.env["CANARYQ_HANDLER_URL"] = "http://" + address
	id := s.cli("enqueue", "greet", `{"name": "Größe <b>"}`)

	wrong := s.startWorker("CANARYQ_HANDLER_SECRET", "whsec_YW5vdGhlciBrZXkgYWx0b2dldGhlciwgeWVz")
	s.awaitJobs(1, "errors::text LIKE '%HTTP 401%'")
	wrong.Signal(syscall.SIGTERM)
	wrong.Wait(t)
	s.startWorker("CANARYQ_HANDLER_SECRET", signingKey)
	s.cli("jobs", "show", id)
	s.awaitJobs(1, "state = 'done'")
	s.awaitOutput(python, "hello, 'Größe <b>'")
}

var jobsKey = regexp.MustCompile(`job_[0-9a-f]{32}`)

func TestTheShellExample(t *testing.T) {
	s := newSite(t)
	log := filepath.Join(t.TempDir(), "jobs.log")
	s.startWorker("CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_COMMAND", examples+"shell/handler.sh "+log)
	s.cli("enqueue", "$(false)", `"'; exit 3; '"`)
	empty := s.cli("enqueue", "empty")
	s.awaitJobs(2, "state IN ('done', 'dead')")
	assert.Contains(t, s.cli("jobs", "show", empty), "exit status 65: the job has no payload")
	logged, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.JSONEq(t, `{"id": "1", "queue": "`+s.queue+`", "kind": "$(false)", "attempt": 1, "payload": "'; exit 3; '",
		"steps": {}, "idempotency_key": "KEY"}`, jobsKey.ReplaceAllString(string(logged), "KEY"))
}

func TestTheWorkflowExampleStartsOneWorkflowForEachJob(t *testing.T) {
	s := newSite(t)
	s.env = s.with("CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_WORKFLOW", "Research", "CANARYQ_HANDLER_TASK_QUEUE", "research", "CANARYQ_LEASE", "3s")
	first := s.startWorker()
	s.cli("enqueue", "research", `{"topics": ["finches"]}`)
	s.cli("enqueue", "research")
	cancelled := s.cli("enqueue", "research", `{"topics": ["owls"]}`)
	workflow := func(id string) string {
		life := testenv.Scalar[int64](t, s.Database,
			`SELECT (extract(epoch FROM created_at) * 1e6)::bigint FROM canaryq.jobs WHERE id::text = $1`, id)
		return "canaryq/" + s.queue + "/job/0-" + store.LifeName(life) + "/" + id
	}
	s.awaitJobs(3, "state = 'running'")
	toCancel := workflow(cancelled)
	testenv.Eventually(t, "the workflows have started", func() bool {
		_, err := s.temporal.Client.DescribeWorkflow(t.Context(), toCancel, "")
		return err == nil
	})
	s.cli("jobs", "cancel", cancelled)
	testenv.Eventually(t, "the workflow is cancelled too", func() bool {
		return strings.Contains(s.history(toCancel, "").String(), "CANCEL_REQUESTED")
	})

	first.Signal(syscall.SIGKILL)
	s.startWorker()
	s.awaitJobs(2, "setbacks IS NOT NULL AND state = 'running'")
	researcher := testenv.StartProgram(t, s.env, buildExample(t, "workflow"))
	s.awaitJobs(1, "state = 'done'")
	s.awaitJobs(1, "state = 'dead' AND errors::text LIKE '%no topics%'")
	assert.Equal(t, 1, strings.Count(researcher.Output(), `studied "finches"`))
}

func TestTheAgentExample(t *testing.T) {
	s := newSite(t)
	env, program := s.with("CANARYQ_HANDLER_URL", ""), buildExample(t, "agent")
	first := testenv.StartProgram(t, env, program, "finches owls")
	s.awaitJobs(1, "state = 'waiting'")
	assert.Contains(t, s.cli("why", "1"), `for the signal "approval"`)
	s.assertStaysHealthy()
	first.Signal(syscall.SIGKILL)
	for call, times := range map[string]int{"The model is called": 2, "The tool is called": 2} {
		assert.Equal(t, times, strings.Count(first.Output(), call), "the provider's failure repeats no step")
	}

	s.cli("signal", "1", "approval", "true")
	second := testenv.StartProgram(t, env, program)
	s.awaitJobs(1, `state = 'done' AND result = '"Some finches sing. Some owls sing."'`)
	assert.NotContains(t, second.Output(), "is called")
	assert.Equal(t, 11, s.Count(t, `SELECT count(*) FROM canaryq.events WHERE kind = 'chunk'`))
}

func TestTheGORMExample(t *testing.T) {
	s := newSite(t)
	result := testenv.RunProgram(t, s.with("CANARYQ_DATABASE_URL", s.AdminURL), buildExample(t, "gorm"))
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, 1, s.Count(t, `SELECT count(*) FROM canaryq.jobs j JOIN users u ON j.payload -> 'user' = to_jsonb(u.id) AND j.xmin = u.xmin`), "one transaction wrote both")
}

func TestTheAPIExamplesEnqueueHandleAndWait(t *testing.T) {
	s := newSite(t)
	refused := testenv.Run(t, s.env, "serve")
	assert.Equal(t, 1, refused.Code)
	assert.Contains(t, refused.Stderr, "serve needs a token")

	address := testenv.FreeAddress(t)
	s.env = s.with("CANARYQ_API_ADDRESS", address, "CANARYQ_API_URL", "http://"+address, "CANARYQ_PRODUCER_TOKEN", "a-producer-"+testenv.Secret,
		"CANARYQ_HANDLER_SECRET", signingKey)
	server := testenv.Start(t, s.env, "serve")
	s.awaitOutput(server, "serving the API")

	for queue, example := range map[string]struct{ program, handler, client string }{
		s.queue + "_py": {"python3", "python/handler.py", "python/client.py"},
		s.queue + "_ts": {"node24", "typescript/handler.ts", "typescript/client.ts"},
	} {
		program, handler := testenv.Program(t, example.program), testenv.FreeAddress(t)
		_, port, err := net.SplitHostPort(handler)
		require.NoError(t, err)
		s.awaitOutput(testenv.StartProgram(t, s.env, program, examples+example.handler, port), "listening")
		s.startWorker("CANARYQ_QUEUE", queue, "CANARYQ_HANDLER_URL", "http://"+handler)
		result := testenv.RunProgram(t, s.with("CANARYQ_QUEUE", queue), program, examples+example.client, "Größe <b>")
		require.Zero(t, result.Code, result.Stderr)
		assert.Contains(t, result.Stdout, "is done: hello, Größe <b>")

		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+handler, nil)
		require.NoError(t, err)
		unsigned, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, unsigned.Body.Close())
		assert.Equal(t, http.StatusUnauthorized, unsigned.StatusCode)
	}

	s.cli("schedule", "add", "yearly", "report", "--cron", "@yearly")
	assert.Contains(t, s.cli("schedule", "run", "yearly"), "Enqueued a job")
	assert.Equal(t, 1, s.jobs("kind = 'report'"))

	server.Signal(syscall.SIGTERM)
	assert.Zero(t, server.Wait(t))
}
