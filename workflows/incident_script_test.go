package workflows

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

var (
	verdictBlind   = queue.Verdict{State: queue.Blind, Cause: queue.JobsHidden, Summary: "Jobs are hidden.", Fix: "DROP POLICY p;"}
	verdictDenied  = queue.Verdict{State: queue.Denied, Cause: queue.PermissionDenied}
	verdictWarning = queue.Verdict{State: queue.Unverified, Cause: queue.CensusUnavailable}

	errChannelDown    = temporal.NewApplicationError("500", activities.AlertFailed)
	errChannelRefuses = temporal.NewNonRetryableApplicationError("400", activities.AlertRefused, nil)
)

// An incidentScript plays an Incident with time skipping, across its roll-overs.
type incidentScript struct {
	t      *testing.T
	input  IncidentInput
	events []scriptEvent
	// answer is a channel's reply to an attempt made at some time. Nil accepts all.
	answer func(at time.Duration, in activities.AlertInput) error
	// orchestrator is the reply to a report. Nil accepts all.
	orchestrator func(at time.Duration) error

	env       *testsuite.TestWorkflowEnvironment
	start     time.Time
	rollOvers int

	mu       sync.Mutex
	attempts map[alert.Name][]string // As "5m0s blind", with " failed" if it did.
	messages []activities.AlertInput
	reports  []string
}

type scriptEvent struct {
	at time.Duration
	do func()
}

// escalationPolicy reads tiers as CANARYQ_ESCALATION has them. Nothing is sent to its addresses.
func escalationPolicy(t *testing.T, tiers string, repeat time.Duration) alert.Policy {
	t.Helper()
	const unused = "http://127.0.0.1:1"
	set, err := alert.New(alert.Config{
		WebhookURL: unused, SlackURL: unused, PagerDutyURL: unused, PagerDutyKey: "key", AlertmanagerURL: unused,
		Escalation: tiers, EscalationRepeat: repeat.String(),
	}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return set.Policy()
}

func newIncidentScript(t *testing.T, verdict queue.Verdict, tiers string) *incidentScript {
	t.Helper()
	t.Parallel()
	return &incidentScript{
		t: t, start: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), attempts: map[alert.Name][]string{},
		input: IncidentInput{Queue: "mail", Key: "k1", Verdict: verdict, Policy: escalationPolicy(t, tiers, 30*time.Minute)},
	}
}

func (s *incidentScript) at(at time.Duration, do func()) {
	s.events = append(s.events, scriptEvent{at, do})
}

func (s *incidentScript) update(at time.Duration, update IncidentUpdate) {
	s.at(at, func() { s.env.SignalWorkflow(queue.SignalIncident, update) })
}

func (s *incidentScript) turn(at time.Duration, verdict queue.Verdict) {
	s.update(at, IncidentUpdate{Verdict: &verdict})
}

// fail makes a channel answer err until some time.
func (s *incidentScript) fail(channel alert.Name, err error, until time.Duration) {
	s.answer = func(at time.Duration, in activities.AlertInput) error {
		if in.Channel == channel && at < until {
			return err
		}
		return nil
	}
}

func (s *incidentScript) elapsed() time.Duration { return s.env.Now().Sub(s.start).Round(time.Second) }

// resolveAt adds the resolution and plays the script.
func (s *incidentScript) resolveAt(at time.Duration) {
	s.update(at, IncidentUpdate{Resolution: "The queue is healthy again."})
	s.play()
}

func (s *incidentScript) play() {
	s.t.Helper()
	for now := s.start; ; s.rollOvers++ {
		s.newRun(now)
		s.env.ExecuteWorkflow(Incident, s.input)
		next, ok := errors.AsType[*workflow.ContinueAsNewError](s.env.GetWorkflowError())
		if !ok {
			require.NoError(s.t, s.env.GetWorkflowError())
			return
		}
		now, s.input = s.env.Now(), IncidentInput{}
		require.NoError(s.t, converter.GetDefaultDataConverter().FromPayloads(next.Input, &s.input))
	}
}

func (s *incidentScript) newRun(now time.Time) {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.SetStartTime(now)
	env.SetTestTimeout(time.Minute)
	env.RegisterActivityWithOptions(s.alert, activity.RegisterOptions{Name: "Alert"})
	env.OnSignalExternalWorkflow(mock.Anything, "canaryq/mail", "", signalResolved, "k1").Return(nil)
	env.OnSignalExternalWorkflow(mock.Anything, queue.OrchestratorID("mail"), "", SignalProgress, mock.Anything).Return(s.report)
	for i, event := range s.events {
		if event.do != nil {
			env.RegisterDelayedCallback(func() {
				s.events[i].do = nil
				event.do()
			}, s.start.Add(event.at).Sub(now))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.env = env
}

func (s *incidentScript) alert(_ context.Context, in activities.AlertInput) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	line := fmt.Sprint(s.elapsed(), " ", in.Message.Verdict.State)
	if in.Message.Resolved() {
		line = fmt.Sprint(s.elapsed(), " resolved")
	}
	var err error
	if s.answer != nil {
		err = s.answer(s.elapsed(), in)
	}
	if err != nil {
		line += " failed"
	}
	s.attempts[in.Channel] = append(s.attempts[in.Channel], line)
	s.messages = append(s.messages, in)
	return err
}

func (s *incidentScript) report(_, _, _, _ string, arg any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	progress := arg.(queue.IncidentProgress)
	s.reports = append(s.reports, strings.TrimSpace(fmt.Sprint(s.elapsed(), " ", progress.Key, " tier ", progress.Tier, " ", progress.AckedBy)))
	if s.orchestrator != nil {
		return s.orchestrator(s.elapsed())
	}
	return nil
}

// arrived asserts the messages that a channel accepted.
func (s *incidentScript) arrived(channel alert.Name, want ...string) {
	s.t.Helper()
	got := slices.DeleteFunc(slices.Clone(s.attempts[channel]), func(line string) bool { return strings.HasSuffix(line, "failed") })
	require.Equal(s.t, strings.Join(want, ", "), strings.Join(got, ", "), channel)
}
