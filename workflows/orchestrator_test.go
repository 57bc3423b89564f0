package workflows

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// A loop runs an Orchestrator with time skipped. A fetch takes a second, and a
// check returns what the test last set.
type loop struct {
	*testsuite.TestWorkflowEnvironment
	t *testing.T

	mu       sync.Mutex
	verdict  queue.Verdict
	checkErr error
	due      activities.FetchJobsResult
	alerts   []string
	fetches  []activities.FetchJobsInput
	pauses   []bool
	lanes    int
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

	l.OnActivity(steps.FetchJobs, mock.Anything, mock.Anything).After(time.Second).Return(
		func(_ context.Context, in activities.FetchJobsInput) (due activities.FetchJobsResult, _ error) {
			locked(func() { l.fetches, due = append(l.fetches, in), l.due })
			return due, nil
		})
	l.OnActivity(steps.CanaryCheck, mock.Anything, mock.Anything).Return(
		func(context.Context, activities.CanaryCheckInput) (result activities.CanaryCheckResult, err error) {
			locked(func() { result.Verdict, err = l.verdict, l.checkErr })
			result.Policy.Tiers = []alert.Tier{{Channels: []alert.Name{"slack"}}, {After: time.Minute, Channels: []alert.Name{"pagerduty"}}}
			return result, err
		})
	l.OnActivity(steps.ProcessJob, mock.Anything, mock.Anything).After(20 * time.Second).Return(
		func(context.Context, activities.ProcessJobInput) (activities.ProcessJobResult, error) {
			locked(func() { l.lanes++ })
			return activities.ProcessJobResult{}, errors.New("its worker died")
		})
	l.OnActivity(steps.RecordPause, mock.Anything, mock.Anything).Return(func(_ context.Context, paused bool) error {
		locked(func() { l.pauses = append(l.pauses, paused) })
		return nil
	})
	l.OnActivity(alerter.Alert, mock.Anything, mock.Anything).Return(func(_ context.Context, in activities.AlertInput) error {
		locked(func() {
			l.alerts = append(l.alerts, fmt.Sprint(in.Channel, " ", map[bool]string{false: "firing", true: "resolved"}[in.Message.Resolved()], " ", in.Message.Verdict.State))
		})
		return nil
	})
	return l
}

// at does something between two turns of the loop.
func (l *loop) at(seconds int, do func()) {
	l.RegisterDelayedCallback(do, time.Duration(seconds)*time.Second+500*time.Millisecond)
}

func (l *loop) see(seconds int, state queue.State) {
	l.at(seconds, func() { l.mu.Lock(); defer l.mu.Unlock(); l.verdict.State = state })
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

func TestBlindnessEscalatesAndResolvesAfterTenSecondsOfSight(t *testing.T) {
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

func TestAQueueThatFlapsMakesOneIncidentAndNoPing(t *testing.T) {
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
	for _, fetch := range l.fetches {
		assert.False(t, fetch.Ping)
		assert.LessOrEqual(t, fetch.Wait, 2*time.Second, "only proven idleness waits long")
	}
}

func TestTroubleInItsGracePeriodOpensNoIncident(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.verdict.State, l.verdict.InGrace = queue.Unreachable, true
	l.at(10, func() { assert.Equal(t, queue.Unreachable, l.status().State) })
	l.see(20, queue.Idle)
	l.runFor(30, OrchestratorInput{})
	assert.Empty(t, l.alerts)
	assert.Equal(t, 30*time.Second, l.fetches[len(l.fetches)-2].Wait)
}

func TestAReportedWorkerOutweighsAHealthyOneUntilItFallsSilent(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(3, func() {
		l.SignalWorkflow(SignalReport, Report{Verdict: queue.Verdict{State: queue.Denied, Worker: "w2"}})
	})
	l.at(14, func() { assert.Equal(t, "w2", l.status().Worker) })
	l.at(18, func() { assert.Equal(t, queue.Idle, l.status().State) })
	l.runFor(40, OrchestratorInput{})
	assert.Equal(t, []string{"slack firing denied", "slack resolved denied"}, l.alerts)
}

func TestFailingActivitiesNeverEndTheLoop(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.due = activities.FetchJobsResult{Due: 100, Workers: 3}
	l.at(2, func() { l.mu.Lock(); defer l.mu.Unlock(); l.checkErr = errors.New("its worker died") })
	l.at(90, func() {
		assert.Equal(t, queue.Unchecked, l.status().Cause)
		assert.Equal(t, 3*4, l.lanes, "one lane for each worker, each opened again as it ends")
	})
	l.runFor(91, OrchestratorInput{})
	assert.Equal(t, "slack firing unverified", l.alerts[0])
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
	assert.Equal(t, []bool{true}, append(first.pauses, second.pauses...))
	assert.Equal(t, []string{"Sight is proven again."}, resolutions)
	assert.Empty(t, second.alerts, "no second incident")
}

func TestAStartThatNamesAnotherQueueIsRefused(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.ExecuteWorkflow(Orchestrator, OrchestratorInput{Queue: "other"})
	assert.ErrorContains(t, l.GetWorkflowError(), `{"queue": "NAME"}`)
}

// Users' running workflows replay under each new release, so these files never change.
func TestSavedHistoriesReplay(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflow(Orchestrator)
	replayer.RegisterWorkflow(Incident)
	replayer.RegisterWorkflow(ScheduledJob)
	for _, path := range paths {
		file, err := os.Open(path)
		require.NoError(t, err)
		history, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
		require.NoError(t, errors.Join(err, file.Close()))
		started := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
		assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history,
			worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: started.GetWorkflowId(), RunID: started.GetOriginalExecutionRunId()}}), path)
	}
}
