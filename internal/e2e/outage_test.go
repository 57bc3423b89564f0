package e2e

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	alerts "github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func (s *site) awaitRegistered() {
	s.t.Helper()
	testenv.Eventually(s.t, "the queue is registered", func() bool { return s.Count(s.t, `SELECT count(*) FROM canaryq.registrations`) > 0 })
	testenv.Eventually(s.t, "its workflow knows its table", func() bool {
		run, err := s.controls.Run(s.t.Context())
		return err == nil && run.Memo.Remembered.Database != ""
	})
}

func TestJobsAndAlertsGoOnWithoutTemporal(t *testing.T) {
	s := newSite(t)
	temporal := s.throughLink()
	s.env = s.with("CANARYQ_STALL_AFTER", "2s", "CANARYQ_ESCALATION", "0s:log,2s:webhook")
	first := s.startWorker()
	s.awaitRegistered()
	temporal.cut()

	s.enqueue("mail", 5)
	s.awaitDoneOnce(5)
	fired := s.awaitFiring(queue.Unreachable)
	assert.Equal(t, queue.NoTemporal, fired.Cause)
	assert.Equal(t, 2, fired.Tier, "it escalates")

	// Its successor starts in the outage, and carries the incident on.
	first.Signal(syscall.SIGKILL)
	second := s.startWorker()
	s.enqueue("mail", 5)
	s.awaitDoneOnce(10)
	s.sql(blindfold)
	s.awaitFiring(queue.Blind)
	result := testenv.Run(t, s.env, "status", "--json")
	assert.Equal(t, 1, result.Code)
	status := decode[queue.Status](t, strings.NewReader(result.Stdout))
	assert.Equal(t, queue.FromPostgreSQL, status.Source)
	assert.Equal(t, queue.Blind, status.State)
	assert.Equal(t, fired.Incident, status.Incident.Key)

	// Its successor comes just as Temporal does.
	second.Signal(syscall.SIGTERM)
	second.Wait(t)
	s.cli("ack", "--by", "Kim")
	temporal.mend()
	s.startWorker()
	s.awaitStatus("in the same incident", func(status queue.Status) bool {
		return status.Incident != nil && status.Incident.Key == fired.Incident && status.Incident.AckedBy == "Kim"
	})
	s.sql(unblindfold)
	s.awaitOneResolvedIncident(fired.Incident)
	s.awaitState(queue.Idle)
}

func TestAnIncidentThatWasOpenEscalatesAndEndsWithoutTemporal(t *testing.T) {
	s := newSite(t)
	temporal := s.throughLink()
	s.env = s.with("CANARYQ_STALL_AFTER", "1h", "CANARYQ_ESCALATION", "0s:log,8s:webhook")
	s.sql(blindfold)
	s.startWorker()
	s.startWorker()
	opened := s.awaitStatus("in an incident", func(status queue.Status) bool { return status.Incident != nil })
	temporal.cut()

	assert.Equal(t, 2, s.awaitFiring(queue.Blind).Tier)
	s.sql(unblindfold)
	s.awaitResolved()
	assert.Len(t, s.received(), 2, "one of the two workers sends")
	temporal.mend()
	s.awaitOneResolvedIncident(opened.Incident.Key)
	s.awaitStatus("free of it", func(status queue.Status) bool { return status.State == queue.Idle && status.Incident == nil })
	assert.Equal(t, "resolved", s.received()[len(s.received())-1].Status)
}

func TestWorkersThatLoseBothServersAlertUnderOneKey(t *testing.T) {
	s := newSite(t)
	temporal := s.throughLink()
	postgres, through := s.linkToPostgreSQL()
	s.env = s.with("CANARYQ_STALL_AFTER", "2s", "CANARYQ_DATABASE_URL", through)
	s.startWorker()
	s.startWorker()
	s.awaitRegistered()
	postgres.cut()
	temporal.cut()

	fired := s.awaitAlert("no_connection", func(a alert) bool { return a.Cause == queue.NoConnection })
	testenv.Eventually(t, "both have sent", func() bool { return len(s.senders()) == 2 })
	postgres.mend()
	temporal.mend()
	s.awaitOneResolvedIncident(fired.Incident)
}

func TestAPauseAndAStopHoldWithoutTemporal(t *testing.T) {
	t.Parallel()
	for order, undo := range map[string]string{"pause": "resume", "stop": "start"} {
		t.Run(order, func(t *testing.T) {
			s := newSite(t)
			temporal := s.throughLink()
			first := s.startWorker()
			s.awaitRegistered()
			s.answered(order)
			testenv.Eventually(t, "PostgreSQL has it", func() bool {
				return s.Count(t, `SELECT count(*) FROM (SELECT FROM canaryq.pauses UNION ALL SELECT FROM canaryq.stops) orders`) == 1
			})
			temporal.cut()
			first.Signal(syscall.SIGKILL)
			s.enqueue("mail", 3)
			second := s.startWorker()
			temporal.mend()
			s.awaitOutput(second, "Temporal is back")
			assert.Empty(t, s.deliveries())
			s.cli(undo)
			s.awaitDoneOnce(3)
		})
	}
}

func TestAPauseThatWaitedForAWorkerHoldsItsFirstJob(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	stop()
	s.signal(queue.ActionPause)
	s.enqueue("mail", 3)
	s.embed(s.config(), nil)
	s.awaitState(queue.Paused)
	assert.Empty(t, s.deliveries())
}

func TestAFirstStartWithAWrongAddressIsOneLine(t *testing.T) {
	s := newSite(t)
	s.embed(s.config(), nil)
	s.awaitRegistered()
	result := testenv.Run(t, s.with("TEMPORAL_ADDRESS", testenv.FreeAddress(t)), "worker")
	assert.Equal(t, 1, result.Code)
	assert.Regexp(t, `^canaryq: cannot reach Temporal .*\n$`, result.Stderr)
}

func TestADeletedWorkflowIsStartedAgainAndACancelledOneIsAnIncident(t *testing.T) {
	s := newSite(t)
	s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	before, err := s.controls.Run(t.Context())
	require.NoError(t, err)
	s.deleteWorkflow(queue.OrchestratorID(s.queue))
	testenv.Eventually(t, "another run", func() bool {
		run, err := s.controls.Run(t.Context())
		return err == nil && run.Running() && run.ID != before.ID
	})
	s.awaitState(queue.Idle)
	assert.Empty(t, s.received())

	require.NoError(t, s.temporal.Client.CancelWorkflow(t.Context(), queue.OrchestratorID(s.queue), ""))
	assert.Equal(t, queue.Terminated, s.awaitFiring(queue.Stopped).Cause)
	s.enqueue("mail", 2)
	status := s.awaitStatus("in an incident", func(status queue.Status) bool { return status.Incident != nil })
	assert.Equal(t, queue.Terminated, status.Cause)
	assert.Equal(t, s.received()[0].Incident, status.Incident.Key)
	assert.Empty(t, s.deliveries())
	s.cli("start")
	s.awaitDoneOnce(2)
	s.awaitResolved()

	// A stop is still known as one when Temporal has forgotten the workflow.
	s.cli("stop")
	testenv.Eventually(t, "PostgreSQL has it", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.stops WHERE cause = 'stop_asked'`) == 1 })
	s.deleteWorkflow(queue.OrchestratorID(s.queue))
	s.awaitStatus("forgotten", func(status queue.Status) bool { return status.Cause == queue.NeverStarted })
	assert.Contains(t, testenv.Run(t, s.env, "status").Stdout, "stopped (stop_asked)")
}

func TestAResolutionThatTemporalLosesIsStillSent(t *testing.T) {
	s := newSite(t)
	var refusing atomic.Bool
	var accepted, refused atomic.Pointer[alert]
	settings := s.config()
	settings.Alerts.WebhookURL = s.serve(func(w http.ResponseWriter, r *http.Request) {
		if received := decode[alert](t, r.Body); refusing.Load() {
			refused.Store(&received)
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			accepted.Store(&received)
		}
	})
	s.sql(blindfold)
	s.embed(settings, nil)
	testenv.Eventually(t, "the alert", func() bool { return accepted.Load() != nil })
	id := s.awaitIncidentWorkflow(accepted.Load().Incident)
	refusing.Store(true)
	s.answered("stop")
	testenv.Eventually(t, "a first try at the resolution", func() bool { return refused.Load() != nil })

	lost, err := s.temporal.Client.DescribeWorkflow(t.Context(), id, "")
	require.NoError(t, err)
	s.deleteWorkflow(id)
	testenv.Eventually(t, "Temporal has lost it", func() bool {
		_, err := s.temporal.Client.DescribeWorkflow(t.Context(), id, lost.WorkflowExecution.RunID)
		return err != nil
	})
	refusing.Store(false)
	testenv.Eventually(t, "the resolution", func() bool { return accepted.Load().Status == "resolved" })
	assert.Equal(t, refused.Load().Incident, accepted.Load().Incident)
}

func TestATerminationIsResolvedThoughItsIncidentIsLostWithItsSender(t *testing.T) {
	s := newSite(t)
	// This worker is never handed the alert, so it knows of the incident only as its opener.
	s.embedThrough(s.config(), func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if _, polls := request.(*workflowservice.PollActivityTaskQueueRequest); polls && len(s.received()) == 0 {
			time.Sleep(time.Second)
			return ctx.Err()
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	sender := s.startWorker()
	s.awaitState(queue.Idle)
	require.NoError(t, s.temporal.Client.TerminateWorkflow(t.Context(), queue.OrchestratorID(s.queue), "", "by hand"))
	id := s.awaitIncidentWorkflow(s.awaitFiring(queue.Stopped).Incident)
	time.Sleep(3 * time.Second) // Each worker asks after the queue every 2 s.
	sender.Signal(syscall.SIGKILL)

	s.deleteWorkflow(id)
	require.NoError(t, s.controls.Start(t.Context()))
	s.awaitResolved()
}

func TestAWorkerOnAnotherDatabaseTakesNoOrder(t *testing.T) {
	s := newSite(t)
	other := s.config()
	other.DatabaseURL = s.copyDatabase()
	stop := s.embed(s.config(), nil)
	s.awaitRegistered()
	stop()
	s.embed(other, nil)
	s.awaitFiring(queue.Blind)
	s.signal(queue.ActionPause)
	testenv.Eventually(t, "it refuses", func() bool { return s.historyHas("is not known to be the queue's") })
	s.enqueue("mail", 1)
	s.embed(s.config(), nil)
	testenv.Eventually(t, "the right worker takes it", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.pauses`) == 1 })
	assert.Empty(t, s.deliveries())
}

func TestOrdersAndIncidentsNeedOnlyPostgreSQL(t *testing.T) {
	s := newSite(t)
	temporal := s.throughLink()
	s.env = s.with("CANARYQ_STALL_AFTER", "1h")
	s.startWorker()
	s.awaitRegistered()
	temporal.cut()

	s.cli("pause")
	s.enqueue("mail", 2)
	assert.Equal(t, 1, s.Count(t, `SELECT count(*) FROM canaryq.pauses`))
	s.cli("resume")
	s.awaitDoneOnce(2)
	s.sql(blindfold)
	fired := s.awaitFiring(queue.Blind)
	s.sql(`ALTER TABLE canaryq.jobs RENAME TO moved`)
	s.awaitFiring(queue.Denied)
	assert.Contains(t, testenv.Run(t, s.env, "ack", "--incident", "blind-earlier").Stderr, "the open one is "+fired.Incident)
	assert.Equal(t, 2, testenv.Run(t, s.env, "ack", "--incident", " ").Code)
	assert.Contains(t, s.cli("resume"), "The order to resume stands")
	s.cli("ack", "--by", "Kim", "--incident", fired.Incident)
	assert.Contains(t, s.cli("ack", "--by", "Lee"), "had been acknowledged by Kim")
	assert.Contains(t, s.cli("stop"), "is stopped")
	s.awaitOneResolvedIncident(fired.Incident)

	listed := decode[[]alerts.Account](t, strings.NewReader(s.cli("incidents", "--json", "--all-queues")))
	require.Len(t, listed, 1)
	assert.Equal(t, "Kim", listed[0].AckedBy)
	assert.Equal(t, queue.ResolutionStopped, listed[0].Resolution)
	require.Len(t, listed[0].Causes, 2)
	assert.Equal(t, queue.SchemaChanged, listed[0].Causes[1].Cause)
	assert.Len(t, listed[0].Told, 3, "the alert, the change and the resolution")

	temporal.mend()
	assert.Equal(t, queue.StopAsked, s.awaitState(queue.Stopped).Cause, "the workflow ends once it can")
}

func TestOrdersGoBySignalWithNoDatabase(t *testing.T) {
	s := newSite(t)
	s.startWorker()
	s.awaitState(queue.Idle)
	s.sql(`ALTER ROLE {worker} NOLOGIN; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{worker}'`)
	fired := s.awaitFiring(queue.Denied)
	testenv.Eventually(t, "Temporal lists it", func() bool { return strings.Contains(s.cli("incidents"), fired.Incident) })
	s.cli("ack", "--by", "Kim")
	s.cli("pause")

	s.sql(`ALTER ROLE {worker} LOGIN`)
	s.awaitOneResolvedIncident(fired.Incident)
	s.awaitState(queue.Paused)
	listed := decode[[]alerts.Account](t, strings.NewReader(s.cli("incidents", "--json")))
	assert.Equal(t, "Kim", listed[0].AckedBy)
	assert.Len(t, listed[0].Told, 2, "what was sent while PostgreSQL refused the worker is on record")
}

func TestAnOrderForAMistypedQueueIsNoSuccessAndLeavesNothing(t *testing.T) {
	s := newSite(t)
	for _, order := range []string{"pause", "resume", "ack"} {
		result := testenv.Run(t, s.env, order)
		assert.Equal(t, 1, result.Code, order)
	}
	assert.Contains(t, testenv.Run(t, s.env, "pause").Stderr, "no queue named")
	assert.Contains(t, s.cli("stop"), "is stopped")
	assert.Equal(t, 1, testenv.Run(t, s.with("TEMPORAL_ADDRESS", testenv.FreeAddress(t)), "stop").Code)
	assert.Zero(t, s.Count(t, `SELECT count(*) FROM (SELECT FROM canaryq.pauses UNION ALL SELECT FROM canaryq.stops) orders`))
}
