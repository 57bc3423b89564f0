package alert

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

var (
	verdictBlind   = queue.Verdict{State: queue.Blind, Cause: queue.JobsHidden}
	verdictDenied  = queue.Verdict{State: queue.Denied, Cause: queue.PermissionDenied}
	verdictWarning = queue.Verdict{State: queue.Unverified, Cause: queue.CensusUnavailable}
	verdictIdle    = queue.Verdict{State: queue.Idle}

	errChannelDown = errors.New("500")
	scriptStart    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// A script plays an incident on a clock of its own, with a sender that is never late.
type script struct {
	t      *testing.T
	record Record
	policy Policy
	now    time.Time
	// answer is a channel's reply to an attempt. Nil accepts all.
	answer   func(Name, Message) error
	attempts map[Name][]string // As "5m0s blind", with " failed" if it did.
	messages map[Name][]Message
}

// policyOf reads tiers as CANARYQ_ESCALATION has them. Nothing is sent to its addresses.
func policyOf(t *testing.T, tiers, path string) Policy {
	t.Helper()
	unused := "http://127.0.0.1:1/" + path
	set, err := New(Config{
		WebhookURL: unused, SlackURL: unused, PagerDutyURL: unused, PagerDutyKey: "key", AlertmanagerURL: unused, Escalation: tiers,
	}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return set.Policy()
}

func newScript(t *testing.T, verdict queue.Verdict, tiers string) *script {
	t.Helper()
	t.Parallel()
	s := &script{t: t, policy: policyOf(t, tiers, ""), now: scriptStart, attempts: map[Name][]string{}, messages: map[Name][]Message{}}
	s.record.Trouble(verdict, s.now)
	return s
}

func (s *script) incident() *Incident { return &s.record.Incidents[0] }

func (s *script) elapsed() time.Duration { return s.now.Sub(scriptStart).Round(time.Second) }

// until takes every step that is due before a time.
func (s *script) until(at time.Duration) *script {
	for end := scriptStart.Add(at); ; {
		plan := s.incident().Plan(s.policy, s.now)
		if len(plan) == 0 || !plan[0].At.Before(end) {
			s.now = later(s.now, end)
			return s
		}
		if plan[0].At.After(s.now) {
			s.now = plan[0].At
		} else {
			s.take(plan[0])
		}
	}
}

func (s *script) take(step Step) {
	attempt := s.incident().Begin("mail", step, s.now)
	line := fmt.Sprint(s.elapsed(), " ", attempt.Message.Verdict.State)
	if attempt.Message.Resolved() {
		line = fmt.Sprint(s.elapsed(), " resolved")
	}
	var err error
	if s.answer != nil {
		err = s.answer(step.Channel, attempt.Message)
	}
	if err != nil {
		line += " failed"
	}
	s.attempts[step.Channel] = append(s.attempts[step.Channel], line)
	s.messages[step.Channel] = append(s.messages[step.Channel], attempt.Message)
	s.incident().Finish(attempt, err, s.now)
}

func (s *script) turn(at time.Duration, verdict queue.Verdict) {
	s.until(at).record.Trouble(verdict, s.now)
}

func (s *script) ack(at time.Duration, by string) {
	s.until(at)
	s.incident().Acknowledge(by, s.now)
}

// resolveAt ends the incident, and plays on until nothing is left to send.
func (s *script) resolveAt(at time.Duration) {
	s.until(at)
	s.incident().Resolve("The queue is healthy again.", s.now)
	s.until(at + 24*time.Hour)
}

// fail makes a channel answer err until some time.
func (s *script) fail(channel Name, err error, until time.Duration) {
	s.answer = func(to Name, _ Message) error {
		if to == channel && s.elapsed() < until {
			return err
		}
		return nil
	}
}

// arrived asserts the messages that a channel accepted.
func (s *script) arrived(channel Name, want ...string) {
	s.t.Helper()
	got := slices.DeleteFunc(slices.Clone(s.attempts[channel]), func(line string) bool { return strings.HasSuffix(line, "failed") })
	require.Equal(s.t, strings.Join(want, ", "), strings.Join(got, ", "), channel)
}
