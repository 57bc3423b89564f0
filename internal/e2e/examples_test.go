package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

const examples = "../../examples/"

func buildExample(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", path, examples+name).CombinedOutput()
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
	const secret = "whsec_c2l4dGVlbiBieXRlcyBhbmQgc29tZSBtb3Jl"
	address := testenv.FreeAddress(t)
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	python := testenv.StartProgram(t, testenv.Env{"CANARYQ_HANDLER_SECRET": secret}, testenv.Program(t, "python3"), examples+"python/handler.py", port)
	s.env["CANARYQ_HANDLER_URL"] = "http://" + address
	id := s.cli("enqueue", "greet", `{"name": "Größe <b>"}`)

	wrong := s.startWorker("CANARYQ_HANDLER_SECRET", "whsec_YW5vdGhlciBrZXkgYWx0b2dldGhlciwgeWVz")
	s.awaitJobs(1, "errors::text LIKE '%HTTP 401%'")
	wrong.Signal(syscall.SIGTERM)
	wrong.Wait(t)
	s.startWorker("CANARYQ_HANDLER_SECRET", secret)
	s.cli("jobs", "show", id)
	s.awaitJobs(1, "state = 'done'")
	s.awaitOutput(python, "hello, 'Größe <b>'")
}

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
	assert.JSONEq(t, `{"id": "1", "queue": "`+s.queue+`", "kind": "$(false)", "attempt": 1, "payload": "'; exit 3; '"}`, string(logged))
}

func TestTheWorkflowExampleStartsOneWorkflowForEachJob(t *testing.T) {
	s := newSite(t)
	s.env = s.with("CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_WORKFLOW", "Research", "CANARYQ_HANDLER_TASK_QUEUE", "research", "CANARYQ_LEASE", "3s")
	first := s.startWorker()
	s.cli("enqueue", "research", `{"topics": ["finches"]}`)
	s.cli("enqueue", "research")
	cancelled := s.cli("enqueue", "research", `{"topics": ["owls"]}`)
	workflow := func(id string) string {
		life := testenv.Scalar[int64](t, s.Database, `SELECT life FROM canaryq.jobs WHERE id::text = $1`, id)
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
