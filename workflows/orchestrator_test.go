package workflows

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/queue"
)

func TestEachFetchedJobGetsOneProcessJobOnItsWorkerAndNoneIsWaitedFor(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.fetchTime = 10 * time.Second
	l.jobTime = 25 * time.Second
	l.runFor(59, OrchestratorInput{})
	on := WorkerTaskQueue("w1")
	assert.Equal(t, []string{on + " job 1, mail", on + " job 2, mail", on + " job 3, mail"}, l.processed[:3], "a failure is not retried")
	assert.Equal(t, 5, l.fetched)
}

func TestJobsOfAFetchThatSignalsInterruptedAreStillProcessed(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.fetchTime = 10 * time.Second
	l.at(2, func() { l.order(queue.ActionWake) })
	l.at(4, func() { l.order(queue.ActionJoin) }) // A second fetch begins beside the first.
	l.runFor(16, OrchestratorInput{})
	assert.Len(t, l.processed, 2)
}

func TestAStopInPostgreSQLEndsTheWorkflow(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.stopAsked = true
	l.ExecuteWorkflow(plain.Orchestrator, OrchestratorInput{Queue: "q"})
	require.NoError(t, l.GetWorkflowError())
	assert.Equal(t, []string{"stop stop_asked"}, l.orders)
}

func TestAnAcknowledgementOfAnotherIncidentIsIgnored(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.verdict.State = queue.Blind
	l.at(5, func() {
		l.SignalWorkflow(queue.SignalControl, queue.Control{Action: queue.ActionAck, Incident: "blind-earlier"})
	})
	l.runFor(70, OrchestratorInput{})
	assert.Contains(t, l.alerts, "pagerduty firing blind")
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
	l.verdict.State = queue.Unreachable
	l.verdict.InGrace = true
	l.at(10, func() { assert.Equal(t, queue.Unreachable, l.status().State) })
	l.see(20, queue.Idle)
	l.runFor(30, OrchestratorInput{})
	assert.Empty(t, l.alerts)
}

func TestAReportedWorkerOutweighsAHealthyOneUntilItIsGone(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	denied := queue.Verdict{State: queue.Denied, Worker: "w2"}
	l.others = map[string]queue.Verdict{WorkerTaskQueue("w2"): denied}
	l.at(3, func() { l.SignalWorkflow(SignalReport, activities.Report{Verdict: denied}) })
	l.at(75, func() {
		assert.Equal(t, "w2", l.status().Worker, "it need not repeat itself")
		l.change(func() { l.others = nil })
	})
	l.at(85, func() { assert.Equal(t, queue.Idle, l.status().State) })
	l.runFor(100, OrchestratorInput{})
	assert.Equal(t, "slack firing denied", l.alerts[0])
	assert.Contains(t, l.alerts, "slack resolved denied")
}

func TestTheTroubleOfAStoppingWorkerGoesWithIt(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.verdict = queue.Verdict{State: queue.Blind, Worker: "w2"}
	l.at(5, func() {
		l.SignalWorkflow(SignalReport, activities.Report{Verdict: l.verdict, Leaving: true})
		l.change(func() { l.verdict = queue.Verdict{State: queue.Idle, Worker: "w1"} })
	})
	l.at(20, func() { assert.Nil(t, l.status().Incident) })
	l.runFor(25, OrchestratorInput{})
	assert.Equal(t, []string{"slack firing blind", "slack resolved blind"}, l.alerts)
}

func TestAnIncidentThatAWorkerOpenedAndAlertedKeepsItsKeyAndIsNotToldAgain(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.verdict.State = queue.Blind
	l.record.Trouble(l.verdict, l.Now())
	opened := l.record.Open()
	opened.Finish(opened.Begin("q", opened.Plan(testPolicy, l.Now())[0], l.Now()), nil, l.Now())
	key := opened.Key
	l.see(20, queue.Idle)
	l.runFor(40, OrchestratorInput{})
	assert.Equal(t, []string{"slack resolved blind"}, l.alerts)
	assert.Equal(t, map[string]bool{key: true}, l.keys)
}

func TestFailingActivitiesNeverEndTheLoop(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(2, func() {
		l.change(func() { l.checkErr = errors.New("its worker died") })
		l.order(queue.ActionWake)
	})
	l.at(90, func() { assert.Equal(t, queue.Unchecked, l.status().Cause) })
	l.runFor(91, OrchestratorInput{})
	assert.Equal(t, "slack firing unverified", l.alerts[0])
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
	assert.Equal(t, []string{"pause", "stop stop_asked"}, l.orders)
}

func TestACancelledRunStopsTheClaimsAndDoesNotPassForAStop(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(5, l.CancelWorkflow)
	l.ExecuteWorkflow(plain.Orchestrator, OrchestratorInput{Queue: "q"})
	assert.True(t, temporal.IsCanceledError(l.GetWorkflowError()))
	assert.Equal(t, []string{"stop terminated"}, l.orders)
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

func TestACalmQueueCostsAtMostThreeActionsAJob(t *testing.T) {
	t.Parallel()
	for _, every := range []time.Duration{7 * time.Second, 110 * time.Second} {
		l := newLoop(t)
		l.fetchTime = every
		l.runFor(20*60, OrchestratorInput{})
		assert.LessOrEqual(t, l.actions, 3*l.fetched+3000*20/(24*60), every)
	}
}

func TestARollOverCarriesTheIncidentRunningJobsAndLateSignals(t *testing.T) {
	t.Parallel()
	first := newLoop(t)
	first.verdict.State = queue.Blind
	first.fetchTime = 4 * time.Second
	first.jobTime = time.Hour
	// The environment waits for its children, and a real incident would outlast it.
	first.RegisterWorkflowWithOptions(func(ctx workflow.Context, _ IncidentInput) error { return workflow.Sleep(ctx, time.Hour) },
		workflow.RegisterOptions{Name: "Incident", DisableAlreadyRegisteredCheck: true})
	first.at(5, func() {
		first.SetCurrentHistoryLength(2 * historyLimit)
		first.SignalWorkflowSkippingWorkflowTask(queue.SignalControl, queue.Control{Action: queue.ActionAck, By: "on call"})
		first.order(queue.ActionPause)
	})
	first.OnSignalExternalWorkflow(mock.Anything, mock.Anything, "", queue.SignalIncident, mock.Anything).Return(nil)
	first.ExecuteWorkflow(plain.Orchestrator, OrchestratorInput{Queue: "q"})
	rolledOver, ok := errors.AsType[*workflow.ContinueAsNewError](first.GetWorkflowError())
	require.True(t, ok, first.GetWorkflowError())
	var carried OrchestratorInput
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(rolledOver.Input, &carried))
	key := carried.Carried.Record.Open().Key

	second := newLoop(t)
	second.SetStartTime(carried.Carried.Record.Open().OpenedAt.Add(6 * time.Second))
	var resolutions []string
	second.OnSignalExternalWorkflow(mock.Anything, queue.IncidentID("q", key), "", queue.SignalIncident, mock.Anything).Return(
		func(_, _, _, _ string, update any) error {
			resolutions = append(resolutions, update.(IncidentUpdate).Incident.Resolution())
			return nil
		})
	second.at(2, func() { assert.Equal(t, "on call", second.status().Incident.AckedBy) })
	second.runFor(20, carried)
	assert.Equal(t, []string{"pause", "stop stop_asked"}, append(first.orders, second.orders...))
	assert.Equal(t, []string{"The queue is healthy again."}, resolutions)
	assert.Equal(t, []string{WorkerTaskQueue("w1") + " job 1, mail"}, second.processed)
	assert.Empty(t, second.alerts, "no second incident")
}

func TestAStartThatNamesAnotherQueueIsRefused(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.ExecuteWorkflow(plain.Orchestrator, OrchestratorInput{Queue: "other"})
	assert.ErrorContains(t, l.GetWorkflowError(), `{"queue": "NAME"}`)
}

func TestAStopWaitsUntilAPauseIsInPostgreSQL(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.orderErr = errors.New("down")
	l.at(2, func() { l.order(queue.ActionPause) })
	l.at(4, func() { l.order(queue.ActionStop) })
	l.at(30, func() { l.orderErr = nil })
	l.ExecuteWorkflow(plain.Orchestrator, OrchestratorInput{Queue: "q"})
	require.NoError(t, l.GetWorkflowError())
	assert.Equal(t, []string{"pause", "stop stop_asked"}, l.orders)
}

func TestAStartThatPostgreSQLRefusesAtFirstStillTakesBackAStop(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.orderErr = errors.New("down")
	l.at(2, func() {
		l.change(func() { l.stopAsked = true })
		l.order(queue.ActionStart)
	})
	l.at(30, func() { l.change(func() { l.orderErr = nil }) })
	l.runFor(60, OrchestratorInput{})
	assert.Equal(t, []string{"start", "stop stop_asked"}, l.orders, "only the stop that ends the test follows it")
}

func TestAnOrderThatWentToPostgreSQLVoidsEarlierOnesAndIsNotWrittenAgain(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.orderErr = errors.New("down")
	l.at(2, func() { l.order(queue.ActionPause) })
	l.at(4, func() { l.order(queue.ActionOverride) })
	l.at(6, func() { l.change(func() { l.orderErr = nil }) })
	l.runFor(60, OrchestratorInput{})
	assert.NotContains(t, l.orders, "pause")
}
