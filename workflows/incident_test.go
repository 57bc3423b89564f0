package workflows

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

func (l *loop) openIncident() IncidentInput {
	opened := l.record.Clone()
	opened.Trouble(queue.Verdict{State: queue.Blind}, l.Now())
	opened.Open().Follow(testPolicy, l.Now())
	return IncidentInput{Queue: "q", Incident: opened.Latest()}
}

func (l *loop) update(seconds int, control queue.IncidentControl) {
	l.at(seconds, func() { l.SignalWorkflow(queue.SignalIncident, control) })
}

// resolve ends the incident as a worker's check does.
func (l *loop) resolve(seconds int) {
	incident := l.openIncident().Incident
	l.at(seconds, func() {
		incident.Resolve("Over.", l.Now())
		l.SignalWorkflow(queue.SignalIncident, IncidentUpdate{Incident: incident})
	})
}

func (l *loop) runIncident(in IncidentInput) {
	l.t.Helper()
	l.ExecuteWorkflow(Incident, in)
	require.NoError(l.t, l.GetWorkflowError())
}

func TestAnIncidentRetriesAFailedChannelAndEscalates(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.refusals = 2
	l.resolve(90)
	l.runIncident(l.openIncident())
	assert.Equal(t, []string{"slack failed blind", "slack failed blind", "slack firing blind", "pagerduty firing blind"}, l.alerts[:4])
	assert.ElementsMatch(t, []string{"slack resolved blind", "pagerduty resolved blind"}, l.alerts[4:])
}

func TestAnIncidentsSignalsReachTheRecord(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.update(10, queue.IncidentControl{AckedBy: "ops"})
	l.at(11, func() { l.change(func() { assert.Equal(t, "ops", l.record.Latest().AckedBy()) }) })
	l.resolve(90)
	l.runIncident(l.openIncident())
	assert.Equal(t, []string{"slack firing blind", "slack resolved blind"}, l.alerts)
	assert.Equal(t, "Over.", l.record.Latest().Resolution())
}

func TestAnIncidentObeysTheRecordThoughNobodyTellsIt(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(10, func() { l.change(func() { l.record.Open().Acknowledge("ops", l.Now()) }) })
	l.at(90, func() { l.change(func() { l.record.Stop(l.Now()) }) })
	l.runIncident(l.openIncident())
	assert.Equal(t, []string{"slack firing blind", "slack resolved blind"}, l.alerts)
}

func TestAnIncidentEscalatesWithoutPostgreSQLAndWritesTheRecordAfterwards(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.recordErr = errors.New("down")
	l.resolve(90)
	l.at(200, func() {
		l.change(func() {
			assert.Len(t, l.alerts, 4)
			assert.Empty(t, l.record.Incidents)
			l.recordErr = nil
		})
	})
	l.runIncident(l.openIncident())
	assert.Equal(t, "Over.", l.record.Latest().Resolution())
	for _, event := range l.record.Latest().Recipients() {
		assert.Equal(t, alert.ReasonResolution, event.Recipient.Reason)
	}
	assert.Len(t, l.record.Latest().Recipients(), 2)
}

func TestAnAlertWhoseWorkerDiedWithItsRecordIsResolved(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.recordErr = errors.New("down")
	l.diesAfter = alert.PagerDuty
	acknowledge := func() { l.SignalWorkflow(queue.SignalIncident, queue.IncidentControl{AckedBy: "ops"}) }
	l.RegisterDelayedCallback(acknowledge, 60500*time.Millisecond) // Before it is sent again.
	l.resolve(90)
	l.at(200, func() { l.change(func() { l.recordErr = nil }) })
	l.runIncident(l.openIncident())
	assert.Contains(t, l.alerts, "pagerduty resolved blind")
}

func TestAnIncidentThatIsCancelledStopsPaging(t *testing.T) {
	t.Parallel()
	l := newLoop(t)
	l.at(30, l.CancelWorkflow)
	l.runIncident(l.openIncident())
	assert.Equal(t, []string{"slack firing blind", "slack resolved blind"}, l.alerts)
	assert.Contains(t, l.record.Latest().Resolution(), "cancelled")
}

func TestAnIncidentsRollOverLosesNothing(t *testing.T) {
	t.Parallel()
	first := newLoop(t)
	first.at(30, func() {
		first.SetCurrentHistoryLength(historyLimit)
		first.SignalWorkflow(queue.SignalIncident, queue.IncidentControl{AckedBy: "ops"})
	})
	first.ExecuteWorkflow(Incident, first.openIncident())
	rolledOver, ok := errors.AsType[*workflow.ContinueAsNewError](first.GetWorkflowError())
	require.True(t, ok, first.GetWorkflowError())
	var carried IncidentInput
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(rolledOver.Input, &carried))

	second := newLoop(t)
	second.SetStartTime(first.Now())
	second.resolve(90)
	second.runIncident(carried)
	assert.Equal(t, []string{"slack firing blind", "slack resolved blind"}, append(first.alerts, second.alerts...))
	assert.Equal(t, "ops", second.record.Latest().AckedBy())
}
