package workflows

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// A loop runs an Orchestrator with time skipped. It plays one worker, w1, whose
// verdict the test sets. A fetch lasts as long as it was asked to wait.
type loop struct {
	*testsuite.TestWorkflowEnvironment
	t *testing.T

	mu          sync.Mutex
	verdict     queue.Verdict
	others      map[string]queue.Verdict // Other live workers, by their task queue.
	checkErr    error
	orderErr    error
	wait        time.Duration // Of the latest fetch.
	alerts      []string
	keys        []string
	resolutions []string
	orders      []string
	lanes       []string
	actions     int // Activities and timers, which Temporal bills.
}

func newLoop(t *testing.T) *loop {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	l := &loop{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t, verdict: queue.Verdict{State: queue.Idle, Worker: "w1"}}
	l.SetTestTimeout(time.Minute)
	l.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: queue.OrchestratorID("q"), TaskQueue: queue.ControlTaskQueue("q")})
	l.RegisterWorkflow(Incident)
	var alerter *activities.Alerter
	locked := func(do func()) { l.mu.Lock(); defer l.mu.Unlock(); do() }

	l.SetOnTimerScheduledListener(func(string, time.Duration) { locked(func() { l.actions++ }) })
	l.SetOnActivityStartedListener(func(*activity.Info, context.Context, converter.EncodedValues) { locked(func() { l.actions++ }) })

	l.OnActivity(steps.FetchJobs, mock.Anything, mock.MatchedBy(func(in activities.FetchJobsInput) bool {
		locked(func() { l.wait = in.Wait })
		return true
	})).AfterFn(func() (wait time.Duration) {
		locked(func() { wait = l.wait })
		return wait
	}).Return(activities.FetchJobsResult{}, nil)
	l.OnActivity(steps.CanaryCheck, mock.Anything, mock.Anything).Return(
		func(ctx context.Context, _ activities.CanaryCheckInput) (result activities.CanaryCheckResult, err error) {
			locked(func() {
				result.Verdict, err = l.verdict, l.checkErr
				if on := activity.GetInfo(ctx).TaskQueue; on != queue.ControlTaskQueue("q") && on != WorkerTaskQueue("w1") {
					var live bool
					if result.Verdict, live = l.others[on]; !live {
						err = errors.New("nobody polls")
					}
				}
			})
			result.Policy.Tiers = []alert.Tier{{Channels: []alert.Name{"slack"}}, {After: time.Minute, Channels: []alert.Name{"pagerduty"}}}
			return result, err
		})
	l.OnActivity(steps.ProcessJob, mock.Anything, mock.Anything).Return(
		func(ctx context.Context, in activities.ProcessJobInput) (activities.ProcessJobResult, error) {
			locked(func() { l.lanes = append(l.lanes, fmt.Sprint(activity.GetInfo(ctx).TaskQueue, " ", in.Length)) })
			return activities.ProcessJobResult{}, errors.New("its worker died")
		})
	record := func(order string) (err error) {
		locked(func() {
			if err = l.orderErr; err == nil {
				l.orders = append(l.orders, order)
			}
		})
		return err
	}
	l.OnActivity(steps.RecordStart, mock.Anything).Return(func(context.Context) error { return record("start") })
	l.OnActivity(steps.RecordPause, mock.Anything, mock.Anything, mock.Anything).Return(func(_ context.Context, paused bool, _ string) error { return record(fmt.Sprint("paused ", paused)) })
	l.OnActivity(steps.RecordStop, mock.Anything, mock.Anything).Return(func(_ context.Context, cause queue.Cause) ([]string, error) {
		return []string{"w1"}, record(string(cause))
	})
	l.OnActivity(alerter.Alert, mock.Anything, mock.Anything).Return(func(_ context.Context, in activities.AlertInput) (alert.Route, error) {
		locked(func() {
			l.keys = append(l.keys, in.Message.Incident)
			if in.Message.Resolved() {
				l.resolutions = append(l.resolutions, in.Message.Resolution)
			}
			l.alerts = append(l.alerts, fmt.Sprint(in.Channel, " ", map[bool]string{false: "firing", true: "resolved"}[in.Message.Resolved()], " ", in.Message.Verdict.State))
		})
		return alert.Route{}, nil
	})
	return l
}

// at does something between two turns of the loop.
func (l *loop) at(seconds int, do func()) {
	l.RegisterDelayedCallback(do, time.Duration(seconds)*time.Second+500*time.Millisecond)
}

func (l *loop) change(do func()) { l.mu.Lock(); defer l.mu.Unlock(); do() }

// see changes the worker's verdict, which it reports.
func (l *loop) see(seconds int, state queue.State) {
	l.at(seconds, func() {
		l.change(func() { l.verdict.State = state })
		l.SignalWorkflow(SignalReport, Report{Verdict: l.verdict})
	})
}

func (l *loop) order(action queue.Action) {
	l.SignalWorkflow(queue.SignalControl, queue.Control{Action: action})
}

func (l *loop) status() (status queue.Status) {
	answer, err := l.QueryWorkflow(queue.QueryStatus)
	require.NoError(l.t, err)
	require.NoError(l.t, answer.Get(&status))
	return status
}

func (l *loop) runFor(seconds int, in OrchestratorInput) {
	l.t.Helper()
	l.at(seconds, func() { l.order(queue.ActionStop) })
	in.Queue = "q"
	l.ExecuteWorkflow(Orchestrator, in)
	require.NoError(l.t, l.GetWorkflowError())
}

func TestBlindnessEscalatesAndResolvesAfterTenSecondsOfHealth(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.see(5, queue.Blind)
	l.see(80, queue.Idle)
	l.at(89, func() { assert.NotNil(t, l.status().Incident) })
	l.at(92, func() { assert.Nil(t, l.status().Incident) })
	l.runFor(100, OrchestratorInput{})
	assert.Equal(t, []string{"slack firing blind", "pagerduty firing blind"}, l.alerts[:2])
	assert.ElementsMatch(t, []string{"slack resolved blind", "pagerduty resolved blind"}, l.alerts[2:])
}

func TestAResolutionSaysWhetherTheQueueRecoveredOrWasPaused(t *testing.T) {
	t.Parallel()
	for state, want := range map[queue.State]string{queue.Paused: "is paused", queue.Working: "a job has succeeded"} {
		l := newLoop(t)
		l.see(5, queue.Failing)
		l.see(20, state)
		l.runFor(40, OrchestratorInput{})
		require.Len(t, l.resolutions, 1)
		assert.Contains(t, l.resolutions[0], want)
		assert.Equal(t, state != queue.Paused, strings.Contains(l.resolutions[0], "healthy"))
	}
}

func TestAQueueThatFlapsMakesOneIncident(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.verdict.State = queue.Blind
	for second := 3; second < 45; second += 8 {
		l.see(second, queue.Idle)
		l.see(second+6, queue.Blind)
	}
	l.runFor(52, OrchestratorInput{})
	assert.Equal(t, "slack firing blind", l.alerts[0])
	assert.NotContains(t, l.alerts[1:], "slack firing blind")
}

func TestTroubleInItsGracePeriodOpensNoIncident(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.verdict.State, l.verdict.InGrace = queue.Unreachable, true
	l.at(10, func() { assert.Equal(t, queue.Unreachable, l.status().State) })
	l.see(20, queue.Idle)
	l.runFor(30, OrchestratorInput{})
	assert.Empty(t, l.alerts)
	assert.Equal(t, checkWhenHealthy, l.wait)
}

func TestAReportedWorkerOutweighsAHealthyOneUntilItIsGone(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	denied := queue.Verdict{State: queue.Denied, Worker: "w2"}
	l.others = map[string]queue.Verdict{WorkerTaskQueue("w2"): denied}
	l.at(3, func() { l.SignalWorkflow(SignalReport, Report{Verdict: denied}) })
	l.at(50, func() {
		assert.Equal(t, "w2", l.status().Worker, "it need not repeat itself")
		l.change(func() { l.others = nil })
	})
	l.at(55, func() { assert.Equal(t, queue.Idle, l.status().State) })
	l.runFor(100, OrchestratorInput{})
	assert.Equal(t, "slack firing denied", l.alerts[0])
	assert.Contains(t, l.alerts, "slack resolved denied")
}

func TestTheTroubleOfAStoppingWorkerGoesWithItThoughItAnswersOneMoreCheck(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.verdict = queue.Verdict{State: queue.Blind, Worker: "w2"}
	l.at(5, func() { l.SignalWorkflow(SignalReport, Report{Verdict: l.verdict, Leaving: true}) })
	l.at(6, func() { l.change(func() { l.verdict = queue.Verdict{State: queue.Idle, Worker: "w1"} }) })
	l.at(20, func() { assert.Nil(t, l.status().Incident) })
	l.runFor(25, OrchestratorInput{})
	assert.Equal(t, []string{"slack firing blind", "slack resolved blind"}, l.alerts)
}

func TestTroubleAfterAnIncidentThatAWorkerResolvedIsAlertedAfresh(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(2, func() { l.SignalWorkflow(signalResolved, "old") })
	l.at(5, func() {
		l.change(func() { l.verdict.State = queue.Blind })
		l.SignalWorkflow(SignalReport, Report{Verdict: l.verdict, Incident: &alert.Incident{Key: "old", Verdict: l.verdict}})
	})
	l.runFor(10, OrchestratorInput{})
	assert.Equal(t, "slack firing blind", l.alerts[0])
	assert.NotContains(t, l.keys, "old")
}

func TestAnIncidentTakesTheKeyAndProgressOfAWorkerThatAlertedDirectly(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(3, func() {
		l.change(func() { l.verdict.State = queue.Blind })
		now := l.Now()
		told := alert.Progress{OpenedAt: now, TiersFrom: now, PagedAt: now, CheckedInAt: now, Tier: 1, Critical: true,
			Recipients: []*alert.Recipient{{Channel: "slack", Tier: 1, Heard: []string{"blind/"}, Delivered: 1, MayKnow: true}}}
		l.SignalWorkflow(SignalReport, Report{Verdict: l.verdict, Incident: &alert.Incident{Key: "blind-direct", Progress: told}})
	})
	l.see(20, queue.Idle)
	l.runFor(40, OrchestratorInput{})
	assert.Equal(t, []string{"slack resolved blind"}, l.alerts)
	assert.Equal(t, []string{"blind-direct"}, l.keys)
}

func TestFailingActivitiesNeverEndTheLoop(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(1, func() { l.SignalWorkflow(SignalJobs, activities.FetchJobsResult{Worker: "w2", Started: 1}) })
	l.at(2, func() {
		l.change(func() { l.checkErr = errors.New("its worker died") })
		l.order(queue.ActionWake)
	})
	l.at(90, func() { assert.Equal(t, queue.Unchecked, l.status().Cause) })
	l.runFor(91, OrchestratorInput{})
	assert.Equal(t, "slack firing unverified", l.alerts[0])
	assert.Equal(t, []string{WorkerTaskQueue("w2") + " 2m0s", WorkerTaskQueue("w1") + " 0s"}, l.lanes, "a lane where it was asked for, and the stop's")
}

func TestAnOrderThatTheDatabaseRefusesStaysPending(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(2, func() {
		l.change(func() { l.orderErr = errors.New("another database") })
		l.order(queue.ActionPause)
	})
	l.at(30, func() {
		assert.True(t, l.status().Settling)
		l.change(func() { l.orderErr = nil })
	})
	l.runFor(45, OrchestratorInput{})
	assert.Equal(t, []string{"start", "paused true", "stop_asked"}, l.orders)
}

func TestACancelledRunStopsTheClaimsAndDoesNotPassForAStop(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(5, l.CancelWorkflow)
	l.ExecuteWorkflow(Orchestrator, OrchestratorInput{Queue: "q"})
	assert.True(t, temporal.IsCanceledError(l.GetWorkflowError()))
	assert.Equal(t, []string{"start", "terminated"}, l.orders)
}

func TestTheLoopKeepsToItsBudgetOfActions(t *testing.T) {
	t.Parallel()
	const minutes = 20
	for state, perDay := range map[queue.State]int{queue.Idle: 2000, queue.Blind: 6000} {
		l := newLoop(t)
		l.verdict.State = state
		l.runFor(minutes*60, OrchestratorInput{})
		assert.Less(t, l.actions*24*60/minutes, perDay, state)
	}
}

func TestARollOverCarriesTheIncidentAndLateSignals(t *testing.T) {
	t.Parallel()
	first := newLoop(t)
	first.verdict.State = queue.Blind
	// The environment waits for its children, and a real incident would outlast it.
	first.RegisterWorkflowWithOptions(func(ctx workflow.Context, _ IncidentInput) error { return workflow.Sleep(ctx, time.Hour) },
		workflow.RegisterOptions{Name: "Incident", DisableAlreadyRegisteredCheck: true})
	first.at(5, func() {
		first.SetCurrentHistoryLength(historyLimit)
		first.SignalWorkflowSkippingWorkflowTask(queue.SignalControl, queue.Control{Action: queue.ActionAck, By: "on call"})
		first.order(queue.ActionPause)
	})
	first.ExecuteWorkflow(Orchestrator, OrchestratorInput{Queue: "q"})
	rolledOver, ok := errors.AsType[*workflow.ContinueAsNewError](first.GetWorkflowError())
	require.True(t, ok, first.GetWorkflowError())
	var carried OrchestratorInput
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(rolledOver.Input, &carried))
	key := carried.Carried.Incident.Progress.Key

	second := newLoop(t)
	var resolutions []string
	second.OnSignalExternalWorkflow(mock.Anything, queue.IncidentID("q", key), "", queue.SignalIncident, mock.Anything).Return(
		func(_, _, _, _ string, update any) error {
			resolutions = append(resolutions, update.(IncidentUpdate).Resolution)
			return nil
		})
	second.at(2, func() { assert.Equal(t, "on call", second.status().Incident.AckedBy) })
	second.runFor(20, carried)
	assert.Equal(t, []string{"start", "paused true", "stop_asked"}, append(first.orders, second.orders...))
	assert.Equal(t, []string{"The queue is healthy again."}, resolutions)
	assert.Empty(t, second.alerts, "no second incident")
}

func TestAStartThatNamesAnotherQueueIsRefused(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.ExecuteWorkflow(Orchestrator, OrchestratorInput{Queue: "other"})
	assert.ErrorContains(t, l.GetWorkflowError(), `{"queue": "NAME"}`)
}
