package e2e

import (
	"context"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestPauseStopAndStart(t *testing.T) {
	s := newSite(t)
	assert.Equal(t, queue.NeverStarted, s.awaitState(queue.Stopped).Cause)
	process := s.startWorker()
	s.cli("start")

	s.cli("pause")
	s.awaitState(queue.Paused)
	s.enqueue("mail", 3)
	s.cli("stop")
	s.cli("stop")
	assert.Equal(t, queue.StopAsked, s.awaitState(queue.Stopped).Cause)
	assert.Equal(t, 1, testenv.Run(t, s.env, "resume").Code)
	s.cli("start")
	assert.Equal(t, 3, s.awaitState(queue.Paused).Counts.Due, "the pause outlives the workflow")
	assert.Empty(t, s.deliveries())
	s.cli("resume")
	s.awaitDoneOnce(3)
	s.awaitState(queue.Idle)

	process.Signal(syscall.SIGKILL)
	process.Wait(t)
	result := testenv.Run(t, s.env, "status", "--json")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stdout, `"state": "no_worker"`)
	assert.Contains(t, result.Stdout, "It has died, or has yet to reconnect")
}

func TestThePlainTemporalCLIControlsAQueue(t *testing.T) {
	s := newSite(t)
	id := queue.OrchestratorID(s.queue)
	temporal := func(args ...string) string {
		args = append([]string{"workflow", args[0], "--address", s.temporal.Address, "--workflow-id", id}, args[1:]...)
		out, err := exec.CommandContext(t.Context(), testenv.Program(t, "temporal"), args...).CombinedOutput()
		require.NoError(t, err, string(out))
		return string(out)
	}
	temporal("start", "--type", "Orchestrator", "--task-queue", id+"/control", "--input", `{"queue": "`+s.queue+`"}`)
	temporal("signal", "--name", "control", "--input", `"not an order"`)
	temporal("signal", "--name", "control", "--input", `{"action": " Pause "}`)
	s.embed(s.config(), nil)
	s.awaitState(queue.Paused)
	assert.Contains(t, temporal("query", "--name", "status"), `"state":"paused"`)
}

func TestNoSignalAndNoLongJobIsLostToRollOvers(t *testing.T) {
	s := newSite(t)
	release := make(chan struct{})
	settings := s.config()
	settings.Lease = 4 * time.Second
	s.embed(settings, func(ctx context.Context, _ jobs.Job) error {
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	s.enqueue("long", 3)
	s.awaitJobs(3, "state = 'running'")

	for i := range 6 {
		action, state := queue.ActionPause, queue.Paused
		if i%2 == 1 {
			action, state = queue.ActionResume, queue.Working
		}
		for _, action := range []queue.Action{queue.ActionRollOver, action} {
			time.Sleep(time.Duration(i*i) * time.Millisecond) // So that it lands at different points of the roll-over.
			require.NoError(t, s.temporal.Client.SignalWorkflow(t.Context(), queue.OrchestratorID(s.queue), "",
				queue.SignalControl, queue.Control{Action: action}))
		}
		s.awaitState(state)
	}
	s.awaitJobs(3, "state = 'running' AND now() - started_at > '6s'")
	close(release)
	s.awaitDoneOnce(3)
}

func TestStopResolvesAnOpenIncident(t *testing.T) {
	s := newSite(t)
	s.sql(blindfold)
	s.embed(s.config(), nil)
	s.awaitFiring(queue.Blind)
	assert.Contains(t, s.answered("stop").Stdout, "is stopped")
	assert.Contains(t, s.awaitResolved().Summary, "stopped")
}

func TestATerminatedWorkflowIsReported(t *testing.T) {
	s := newSite(t)
	process := s.startWorker()
	s.awaitState(queue.Idle)
	require.NoError(t, s.temporal.Client.TerminateWorkflow(t.Context(), queue.OrchestratorID(s.queue), "", "by hand"))
	assert.Equal(t, queue.Terminated, s.awaitFiring(queue.Stopped).Cause)
	assert.Regexp(t, "level=ERROR.*cause=terminated", process.Output())
	assert.Equal(t, queue.Terminated, s.awaitState(queue.Stopped).Cause)
	s.cli("start")
	first := s.awaitResolved()

	require.NoError(t, s.temporal.Client.TerminateWorkflow(t.Context(), queue.OrchestratorID(s.queue), "", "again"))
	testenv.Eventually(t, "the next one is acknowledged", func() bool { return testenv.Run(t, s.env, "ack").Code == 0 })
	s.cli("stop")
	s.awaitAlert("stop resolves it", func(a alert) bool { return a.Status == "resolved" && a.Incident != first.Incident })
}

func TestWhoWatchesTheWatcher(t *testing.T) {
	s := newSite(t)
	var pings atomic.Int32
	address, alertmanager := testenv.FreeAddress(t), testenv.Alertmanager(t)
	s.sql(blindfold)
	s.startWorker("CANARYQ_HTTP_ADDRESS", address, "CANARYQ_ALERT_ALERTMANAGER_URL", alertmanager,
		"CANARYQ_HEARTBEAT_URL", s.serve(func(http.ResponseWriter, *http.Request) { pings.Add(1) }))
	s.awaitFiring(queue.Blind)
	firesInAlertmanager := func() bool { return strings.Contains(get(t, alertmanager+"/api/v2/alerts"), s.queue) }
	testenv.Eventually(t, "Alertmanager shows the incident", firesInAlertmanager)
	assert.Equal(t, "ok\nok\n", get(t, "http://"+address+"/healthz")+get(t, "http://"+address+"/readyz"))
	assert.Regexp(t, `canaryq_\w*state\{.*state="blind"\} 1`, get(t, "http://"+address+"/metrics"))

	s.sql(unblindfold)
	s.enqueue("mail", 2)
	s.awaitDoneOnce(2)
	assert.Zero(t, pings.Load(), "no ping while an incident is open")
	testenv.Eventually(t, "Alertmanager shows it resolved", func() bool { return !firesInAlertmanager() })
	testenv.Eventually(t, "the ping resumes", func() bool { return pings.Load() > 0 })
	assert.Regexp(t, `_count\{.*outcome="done".*\} 2`, get(t, "http://"+address+"/metrics"))

	s.sql(`ALTER ROLE {worker} NOLOGIN; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{worker}'`)
	assert.Equal(t, queue.LoginRefused, s.awaitFiring(queue.Denied).Cause)
	assert.Equal(t, "ok\nno connection to PostgreSQL\n", get(t, "http://"+address+"/healthz")+get(t, "http://"+address+"/readyz"))
}
