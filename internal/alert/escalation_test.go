package alert

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTiersFireOnScheduleAndTheLastRepeats(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,0s:log,5m:pagerduty,21m:webhook")
	s.resolveAt(90 * time.Minute)

	s.arrived(Slack, "0s blind", "1h30m0s resolved")
	s.arrived(Log, "0s blind", "1h30m0s resolved")
	s.arrived(PagerDuty, "5m0s blind", "1h30m0s resolved")
	s.arrived(Webhook, "21m0s blind", "51m0s blind", "1h21m0s blind", "1h30m0s resolved")
	for n, message := range s.messages[Webhook] {
		assert.Equal(t, s.incident().Key, message.Incident)
		assert.Equal(t, 3, message.Tier)
		assert.Equal(t, n, message.Sequence)
	}
}

func TestRemindersCanBeOff(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack")
	s.policy.Repeat = 0
	s.resolveAt(time.Hour)
	s.arrived(Slack, "0s blind", "1h0m0s resolved")
}

func TestFailingTierRetriesWithoutDelayingTheNext(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,10s:pagerduty")
	s.fail(Slack, errChannelDown, 20*time.Second)
	s.resolveAt(time.Minute)

	assert.Equal(t, []string{
		"0s blind failed", "1s blind failed", "3s blind failed", "7s blind failed", "15s blind failed", "31s blind", "1m0s resolved",
	}, s.attempts[Slack])
	s.arrived(PagerDuty, "10s blind", "1m0s resolved")
}

func TestLongOutageBringsTheNextTierForwardAndKeepsTrying(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,1h:pagerduty")
	s.fail(Slack, errChannelDown, 20*time.Minute)
	s.resolveAt(25 * time.Minute)

	s.arrived(PagerDuty, "4m3s blind", "25m0s resolved")
	s.arrived(Slack, "20m3s blind", "25m0s resolved")
}

func TestRefusedTierBringsTheNextForward(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,5m:pagerduty,9m:webhook")
	s.fail(Slack, ErrPermanent, time.Hour)
	s.resolveAt(10 * time.Minute)

	assert.Equal(t, []string{"0s blind failed"}, s.attempts[Slack], "no retry, and nothing to resolve")
	s.arrived(PagerDuty, "0s blind", "10m0s resolved")
	s.arrived(Webhook, "9m0s blind", "10m0s resolved")
}

func TestTierWithOneWorkingChannelHasNotFailed(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,0s:webhook,5m:pagerduty")
	s.fail(Slack, ErrPermanent, time.Hour)
	s.resolveAt(7 * time.Minute)
	s.arrived(PagerDuty, "5m0s blind", "7m0s resolved")
}

func TestAckStopsTiersAndRemindersButNotNews(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,5m:pagerduty")
	s.ack(time.Minute, "ops")
	s.ack(3*time.Minute, "latecomer")
	s.turn(11*time.Minute, verdictDenied)
	s.resolveAt(time.Hour)

	s.arrived(Slack, "0s blind", "11m0s denied", "1h0m0s resolved")
	s.arrived(PagerDuty)
	assert.Equal(t, "ops", s.messages[Slack][2].AckedBy)
}

func TestAckAtTheLastTierStopsReminders(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack")
	s.ack(31*time.Minute, "ops")
	s.resolveAt(2 * time.Hour)
	s.arrived(Slack, "0s blind", "30m0s blind", "2h0m0s resolved")
}

func TestRefreshesAlertmanagerEvenWhenAcknowledged(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:alertmanager,0s:slack")
	s.ack(time.Minute, "ops")
	s.resolveAt(5 * time.Minute)
	s.arrived(Alertmanager, "0s blind", "2m0s blind", "4m0s blind", "5m0s resolved")
	s.arrived(Slack, "0s blind", "5m0s resolved")
}

func TestFlappingStateIsToldOnce(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack")
	for at := 5 * time.Second; at < 3*time.Minute; at += 10 * time.Second {
		s.turn(at, verdictDenied)
		s.turn(at+5*time.Second, verdictBlind)
	}
	recount := verdictBlind
	recount.Counts.Hidden = 9
	s.turn(5*time.Minute, recount)
	s.resolveAt(15 * time.Minute)
	s.arrived(Slack, "0s blind", "5s denied", "8m0s blind", "15m0s resolved")
}

func TestWarningGoesToTheFirstTierOnce(t *testing.T) {
	s := newScript(t, verdictWarning, "0s:slack,5m:pagerduty")
	s.resolveAt(time.Hour)
	s.arrived(Slack, "0s unverified", "1h0m0s resolved")
	s.arrived(PagerDuty)
}

func TestAcknowledgedWarningThatTurnsBlindEscalates(t *testing.T) {
	s := newScript(t, verdictWarning, "0s:slack,5m:pagerduty")
	s.ack(time.Minute, "ops")
	s.turn(3*time.Minute, verdictBlind)
	s.resolveAt(11 * time.Minute)
	s.arrived(Slack, "0s unverified", "3m0s blind", "11m0s resolved")
	s.arrived(PagerDuty, "8m0s blind", "11m0s resolved")
}

func TestFlappingIntoAWarningStillEscalates(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,1m:pagerduty")
	for at := 5 * time.Second; at < 2*time.Minute; at += 10 * time.Second {
		s.turn(at, verdictWarning)
		s.turn(at+3*time.Second, verdictBlind)
	}
	s.resolveAt(3 * time.Minute)
	s.arrived(Slack, "0s blind", "5s unverified", "3m0s resolved")
	s.arrived(PagerDuty, "1m0s blind", "3m0s resolved")
}

func TestStartsOverAfterALastingWarning(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,1m:pagerduty")
	s.turn(3*time.Minute, verdictWarning)
	s.ack(5*time.Minute, "ops")
	s.turn(15*time.Minute, verdictBlind)
	s.resolveAt(17 * time.Minute)
	s.arrived(Slack, "0s blind", "3m0s unverified", "15m0s blind", "17m0s resolved")
	s.arrived(PagerDuty, "1m0s blind", "16m0s blind", "17m0s resolved")
}

func TestEachChannelIsResolvedWhateverTheOthersDo(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,0s:webhook,5m:pagerduty")
	s.answer = func(to Name, m Message) error {
		if to == Slack && m.Resolved() {
			return errChannelDown
		}
		return nil
	}
	s.resolveAt(time.Minute)

	s.arrived(Webhook, "0s blind", "1m0s resolved")
	s.arrived(PagerDuty)
	assert.Len(t, s.attempts[Slack], 1+ResolutionAttempts)
	assert.False(t, s.incident().ActiveUntil(s.now).After(s.now))
}

func TestAChannelInTwoTiersIsPagedByEach(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack,5m:slack")
	s.resolveAt(40 * time.Minute)
	s.arrived(Slack, "0s blind", "5m0s blind", "35m0s blind", "40m0s resolved")
}

func TestANewPolicyIsFollowed(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:log,0s:webhook,8m:alertmanager")
	s.until(3 * time.Minute).policy = policyOf(t, "0s:slack,0s:webhook,5m:pagerduty", "")
	s.turn(9*time.Minute, verdictDenied)
	s.resolveAt(11 * time.Minute)

	s.arrived(Log, "0s blind", "11m0s resolved")
	s.arrived(Webhook, "0s blind", "9m0s denied", "11m0s resolved")
	s.arrived(Slack, "3m0s blind", "9m0s denied", "11m0s resolved")
	s.arrived(PagerDuty, "5m0s blind", "9m0s denied", "11m0s resolved")
	s.arrived(Alertmanager)
}

func TestARefusedChannelIsToldAtItsCorrectedURL(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:slack")
	s.fail(Slack, ErrPermanent, time.Minute)
	s.until(3 * time.Minute).policy = policyOf(t, "0s:slack", "corrected")
	s.resolveAt(5 * time.Minute)
	s.arrived(Slack, "3m0s blind", "5m0s resolved")
}

func TestAResolutionGoesWhereItsChannelLeadsNowIfNoWorkerHasTheOldSettings(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:webhook")
	s.until(time.Minute).incident().Resolve("Over.", s.now)
	s.policy = policyOf(t, "0s:webhook", "rotated")
	s.until(time.Hour).arrived(Webhook, "0s blind", "1m10s resolved")
}

func TestAnAttemptUnderWayHoldsOtherSendersOffUntilItsLeaseEnds(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:webhook")
	lost := s.incident().Begin("mail", s.incident().Plan(s.policy, s.now)[0], s.now)
	s.until(time.Minute).arrived(Webhook, "12s blind")
	assert.Equal(t, lost.Message.id(), s.messages[Webhook][0].id(), "a receiver can drop the repeat")
}

func TestAResolutionNeverOvertakesAnAlertThatIsUnderWay(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:webhook")
	slow := s.incident().Begin("mail", s.incident().Plan(s.policy, s.now)[0], s.now)
	s.incident().Resolve("Over.", s.now)
	require.Empty(t, s.until(5*time.Second).attempts)
	s.incident().Finish(slow, &BusyError{RetryAfter: time.Hour}, s.now)
	s.until(time.Minute).arrived(Webhook, "5s resolved")
}

func TestAChannelThatRefusedOnlyARetryIsResolved(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:webhook")
	s.answer = func(Name, Message) error { return []error{errChannelDown, ErrPermanent, nil}[len(s.attempts[Webhook])] }
	s.resolveAt(time.Minute)
	assert.Equal(t, []string{"0s blind failed", "1s blind failed", "1m0s resolved"}, s.attempts[Webhook])
}

func TestAnAlertThatACutOffWorkerSentAfterTheEndIsResolvedAgain(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:webhook")
	cutOff := *s.until(time.Minute).incident()
	s.resolveAt(2 * time.Minute)
	cutOff.Finish(cutOff.Begin("mail", cutOff.Plan(s.policy, s.now)[0], s.now), nil, s.now)
	s.incident().Merge(cutOff)
	s.until(48*time.Hour).arrived(Webhook, "0s blind", "2m0s resolved", "24h2m0s resolved")
}

func TestAWarningThatWasRefusedIsOfferedAgainAtThePaceOfReminders(t *testing.T) {
	s := newScript(t, verdictWarning, "0s:webhook")
	s.fail(Webhook, ErrPermanent, 40*time.Minute)
	s.resolveAt(3 * time.Hour)
	assert.Equal(t, []string{"0s unverified failed", "30m0s unverified failed", "1h0m0s unverified", "3h0m0s resolved"}, s.attempts[Webhook])
}
