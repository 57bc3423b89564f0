package workflows

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

func TestIncidentTiersFireOnScheduleAndTheLastRepeats(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,0s:log,5m:pagerduty,21m:webhook")
	s.resolveAt(90 * time.Minute)

	s.arrived(alert.Slack, "0s blind", "1h30m0s resolved")
	s.arrived(alert.Log, "0s blind", "1h30m0s resolved")
	s.arrived(alert.PagerDuty, "5m0s blind", "1h30m0s resolved")
	s.arrived(alert.Webhook, "21m0s blind", "51m0s blind", "1h21m0s blind", "1h30m0s resolved")
	var sequence []int
	for _, in := range s.messages {
		assert.Equal(t, "k1", in.Message.Incident)
		assert.Equal(t, s.input.Policy.TierOf(in.Channel), in.Message.Tier)
		if in.Channel == alert.Webhook {
			sequence = append(sequence, in.Message.Sequence)
		}
	}
	assert.Equal(t, []int{0, 1, 2, 3}, sequence)
}

func TestIncidentRemindersCanBeOff(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack")
	s.input.Policy.Repeat = 0
	s.resolveAt(time.Hour)
	s.arrived(alert.Slack, "0s blind", "1h0m0s resolved")
}

func TestIncidentFailingTierRetriesWithoutDelayingTheNext(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,10s:pagerduty")
	s.fail(alert.Slack, errChannelDown, 20*time.Second)
	s.resolveAt(time.Minute)

	assert.Equal(t, []string{
		"0s blind failed", "1s blind failed", "3s blind failed", "7s blind failed", "15s blind failed", "31s blind", "1m0s resolved",
	}, s.attempts[alert.Slack])
	s.arrived(alert.PagerDuty, "10s blind", "1m0s resolved")
}

func TestIncidentLongOutageBringsTheNextTierForwardAndKeepsTrying(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,1h:pagerduty")
	s.fail(alert.Slack, errChannelDown, 20*time.Minute)
	s.resolveAt(25 * time.Minute)

	s.arrived(alert.PagerDuty, "4m3s blind", "25m0s resolved")
	s.arrived(alert.Slack, "20m12s blind", "25m0s resolved")
}

func TestIncidentRefusedTierBringsTheNextForward(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,5m:pagerduty,9m:webhook")
	s.fail(alert.Slack, errChannelRefuses, time.Hour)
	s.resolveAt(10 * time.Minute)

	assert.Equal(t, []string{"0s blind failed"}, s.attempts[alert.Slack], "no retry, and nothing to resolve")
	s.arrived(alert.PagerDuty, "0s blind", "10m0s resolved")
	s.arrived(alert.Webhook, "9m0s blind", "10m0s resolved")
}

func TestIncidentTierWithOneWorkingChannelHasNotFailed(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,0s:webhook,5m:pagerduty")
	s.fail(alert.Slack, errChannelRefuses, time.Hour)
	s.resolveAt(7 * time.Minute)
	s.arrived(alert.PagerDuty, "5m0s blind", "7m0s resolved")
}

func TestIncidentAckStopsTiersAndRemindersButNotNews(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,5m:pagerduty")
	s.update(time.Minute, IncidentUpdate{AckedBy: "ops"})
	s.update(3*time.Minute, IncidentUpdate{AckedBy: "latecomer"})
	s.turn(11*time.Minute, verdictDenied)
	s.resolveAt(time.Hour)

	s.arrived(alert.Slack, "0s blind", "11m0s denied", "1h0m0s resolved")
	s.arrived(alert.PagerDuty)
	assert.Equal(t, "ops", s.messages[2].Message.AckedBy)
}

func TestIncidentAckAtTheLastTierStopsReminders(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack")
	s.update(31*time.Minute, IncidentUpdate{AckedBy: "ops"})
	s.resolveAt(2 * time.Hour)
	s.arrived(alert.Slack, "0s blind", "30m0s blind", "2h0m0s resolved")
}

func TestIncidentRefreshesAlertmanagerEvenWhenAcknowledged(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:alertmanager,0s:slack")
	s.update(time.Minute, IncidentUpdate{AckedBy: "ops"})
	s.resolveAt(5 * time.Minute)
	s.arrived(alert.Alertmanager, "0s blind", "2m0s blind", "4m0s blind", "5m0s resolved")
	s.arrived(alert.Slack, "0s blind", "5m0s resolved")
}

func TestIncidentResolvesEachChannelApart(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,0s:webhook,5m:pagerduty")
	s.answer = func(_ time.Duration, in activities.AlertInput) error {
		if in.Channel == alert.Slack && in.Message.Resolved() {
			return errChannelDown
		}
		return nil
	}
	s.resolveAt(time.Minute)

	s.arrived(alert.Webhook, "0s blind", "1m0s resolved")
	s.arrived(alert.PagerDuty)
	assert.Len(t, s.attempts[alert.Slack], 1+alert.ResolutionAttempts)
	assert.Equal(t, []string{"0s k1 tier 1"}, s.reports, "none after the resolution")
}

func TestIncidentQuickResolutionWaitsForTheAlert(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,0s:webhook")
	s.fail(alert.Slack, errChannelDown, time.Second)
	s.resolveAt(0)
	s.arrived(alert.Slack, "1s blind", "1s resolved")
	s.arrived(alert.Webhook, "0s blind", "0s resolved")
}

func TestIncidentFlappingStateIsToldOnce(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack")
	for at := 5 * time.Second; at < 3*time.Minute; at += 10 * time.Second {
		s.turn(at, verdictDenied)
		s.turn(at+5*time.Second, verdictBlind)
	}
	recount := verdictBlind
	recount.Counts.Hidden = 9
	s.turn(5*time.Minute, recount)
	s.resolveAt(15 * time.Minute)
	s.arrived(alert.Slack, "0s blind", "5s denied", "8m0s blind", "15m0s resolved")
}

func TestIncidentWarningGoesToTheFirstTierOnce(t *testing.T) {
	s := newIncidentScript(t, verdictWarning, "0s:slack,5m:pagerduty")
	s.resolveAt(time.Hour)
	s.arrived(alert.Slack, "0s unverified", "1h0m0s resolved")
	s.arrived(alert.PagerDuty)
}

func TestIncidentAcknowledgedWarningThatTurnsBlindEscalates(t *testing.T) {
	s := newIncidentScript(t, verdictWarning, "0s:slack,5m:pagerduty")
	s.update(time.Minute, IncidentUpdate{AckedBy: "ops"})
	s.turn(3*time.Minute, verdictBlind)
	s.resolveAt(11 * time.Minute)
	s.arrived(alert.Slack, "0s unverified", "3m0s blind", "11m0s resolved")
	s.arrived(alert.PagerDuty, "8m0s blind", "11m0s resolved")
}

func TestIncidentFlappingIntoAWarningStillEscalates(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,1m:pagerduty")
	for at := 5 * time.Second; at < 2*time.Minute; at += 10 * time.Second {
		s.turn(at, verdictWarning)
		s.turn(at+3*time.Second, verdictBlind)
	}
	s.resolveAt(3 * time.Minute)
	s.arrived(alert.Slack, "0s blind", "5s unverified", "3m0s resolved")
	s.arrived(alert.PagerDuty, "1m0s blind", "3m0s resolved")
}

func TestIncidentStartsOverAfterALastingWarning(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,1m:pagerduty")
	s.turn(3*time.Minute, verdictWarning)
	s.update(5*time.Minute, IncidentUpdate{AckedBy: "ops"})
	s.turn(15*time.Minute, verdictBlind)
	s.resolveAt(17 * time.Minute)
	s.arrived(alert.Slack, "0s blind", "3m0s unverified", "15m0s blind", "17m0s resolved")
	s.arrived(alert.PagerDuty, "1m0s blind", "16m0s blind", "17m0s resolved")
}

func TestIncidentFollowsANewPolicy(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:log,0s:webhook,8m:alertmanager")
	policy := escalationPolicy(t, "0s:slack,0s:webhook,5m:pagerduty", time.Hour)
	s.update(3*time.Minute, IncidentUpdate{Policy: &policy})
	s.update(7*time.Minute, IncidentUpdate{Policy: &policy})
	s.turn(9*time.Minute, verdictDenied)
	s.resolveAt(11 * time.Minute)

	s.arrived(alert.Log, "0s blind", "11m0s resolved")
	s.arrived(alert.Webhook, "0s blind", "9m0s denied", "11m0s resolved")
	s.arrived(alert.Slack, "3m0s blind", "9m0s denied", "11m0s resolved")
	s.arrived(alert.PagerDuty, "5m0s blind", "9m0s denied", "11m0s resolved")
	s.arrived(alert.Alertmanager)
}

func TestIncidentRetriesARefusedChannelAfterARestart(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack")
	s.fail(alert.Slack, errChannelRefuses, time.Minute)
	s.update(3*time.Minute, IncidentUpdate{Policy: &s.input.Policy})
	s.resolveAt(5 * time.Minute)
	s.arrived(alert.Slack, "3m0s blind", "5m0s resolved")
}

func TestIncidentReportsAndEscalatesWithoutAnOrchestrator(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,3m:pagerduty")
	s.orchestrator = func(time.Duration) error { return errors.New("not found") }
	s.update(5*time.Minute, IncidentUpdate{AckedBy: "ops"})
	s.resolveAt(7 * time.Minute)

	s.arrived(alert.PagerDuty, "3m0s blind", "7m0s resolved")
	assert.Equal(t, []string{
		"0s k1 tier 1", "2m0s k1 tier 1", "3m0s k1 tier 2", "4m0s k1 tier 2", "5m0s k1 tier 2 ops", "6m0s k1 tier 2 ops",
	}, s.reports)
}

func TestIncidentThatIsCancelledStopsPaging(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:pagerduty")
	s.at(time.Minute, func() { s.env.CancelWorkflow() })
	s.play()
	s.arrived(alert.PagerDuty, "0s blind", "1m0s resolved")
}

func TestIncidentRollOverLosesNothing(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack,5m:pagerduty,9m:webhook")
	s.fail(alert.Slack, errChannelDown, 20*time.Second)
	rollOverWith := func(at time.Duration, updates ...IncidentUpdate) {
		s.at(at, func() {
			s.env.SetContinueAsNewSuggested(true)
			for _, update := range updates {
				s.env.SignalWorkflowSkippingWorkflowTask(queue.SignalIncident, update)
			}
			s.env.SignalWorkflow(queue.SignalIncident, IncidentUpdate{})
		})
	}
	rollOverWith(20 * time.Second) // While Slack's alert waits for a retry.
	rollOverWith(7*time.Minute, IncidentUpdate{Verdict: &verdictDenied}, IncidentUpdate{AckedBy: "ops"})
	rollOverWith(11*time.Minute, IncidentUpdate{Resolution: "The queue is healthy again."})
	s.play()

	assert.Equal(t, 2, s.rollOvers)
	s.arrived(alert.Slack, "20s blind", "7m0s denied", "11m0s resolved")
	s.arrived(alert.PagerDuty, "5m0s blind", "7m0s denied", "11m0s resolved")
	s.arrived(alert.Webhook)
	assert.False(t, slices.ContainsFunc(s.messages, func(in activities.AlertInput) bool { return !in.Message.OpenedAt.Equal(s.start) }))
}

func TestIncidentRollsOverAtAQuietMoment(t *testing.T) {
	s := newIncidentScript(t, verdictBlind, "0s:slack")
	s.fail(alert.Slack, errChannelDown, 20*time.Second)
	s.at(5*time.Second, func() { s.env.SetCurrentHistoryLength(incidentHistoryLimit) })
	s.update(10*time.Second, IncidentUpdate{})
	s.resolveAt(time.Minute)

	require.Equal(t, 1, s.rollOvers)
	s.arrived(alert.Slack, "31s blind", "1m0s resolved")
}
