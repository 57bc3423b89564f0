package alert

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

// sending plays a Sender against channels that the test controls, with time skipped.
type sending struct {
	*Sender
	t     *testing.T
	began time.Time

	mu     sync.Mutex
	answer map[Name]error
	sent   []string
}

func newSending(t *testing.T, from Incident) *sending {
	s := &sending{t: t, began: time.Now(), answer: map[Name]error{}}
	policy := Policy{Tiers: []Tier{{Channels: []Name{Slack}}, {After: 10 * time.Minute, Channels: []Name{PagerDuty}}}, Repeat: time.Hour}
	s.Sender = NewSender("mail", from, policy, func(_ context.Context, channel Name, m Message) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.answer[channel] == nil {
			s.sent = append(s.sent, fmt.Sprint(time.Since(s.began), " ", channel, " ", m.status(), " ", m.Incident))
		}
		return s.answer[channel]
	})
	return s
}

func (s *sending) runUntil(elapsed time.Duration) {
	for ; time.Since(s.began) < elapsed; time.Sleep(time.Second) {
		s.Step(s.t.Context())
		synctest.Wait()
	}
	s.Collect()
}

var blindIncident = Incident{Key: "k", Verdict: queue.Verdict{State: queue.Blind, Cause: queue.JobsHidden}}

func TestASenderEscalatesRemindsAndResolves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSending(t, blindIncident)
		s.runUntil(75 * time.Minute)
		s.Resolve(ResolutionPaused)
		s.runUntil(80 * time.Minute)
		assert.Equal(t, []string{"0s slack firing k", "10m0s pagerduty firing k", "1h10m0s pagerduty firing k"}, s.sent[:3])
		assert.ElementsMatch(t, []string{"1h15m0s slack resolved k", "1h15m0s pagerduty resolved k"}, s.sent[3:])
	})
}

func TestASenderBringsTheNextTierForwardWhenOneFails(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"refused": {ErrPermanent, "1s pagerduty firing k"},
		"down":    {errors.New("500"), "4m13s pagerduty firing k"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSending(t, blindIncident)
				s.answer[Slack] = c.err
				s.runUntil(6 * time.Minute)
				assert.Equal(t, []string{c.want}, s.sent)
			})
		})
	}
}

func TestAnIncidentThatIsHandedOnIsNotToldTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := newSending(t, blindIncident)
		first.runUntil(4 * time.Minute)
		second := newSending(t, first.Incident())
		second.runUntil(7 * time.Minute)
		assert.Equal(t, []string{"6m0s pagerduty firing k"}, second.sent, "its tiers count from the first one's start")

		overtaken := first.Merge(second.Incident().Progress)
		require.Len(t, overtaken, 1)
		first.runUntil(20 * time.Minute)
		assert.Equal(t, []string{"0s slack firing k"}, first.sent)
	})
}

func TestAChannelWithACorrectedKeyIsToldThereToo(t *testing.T) {
	policyOf := func(worker, key string) Policy {
		set := newSet(t, Config{PagerDutyKey: key, PagerDutyURL: "http://127.0.0.1:1"})
		set.OnWorker(worker)
		return set.Policy()
	}
	now := time.Now()
	e := NewEscalation(Progress{}, blindIncident.Verdict, policyOf("old", "mistyped"), now)
	e.Escalate(now)
	r := e.Recipients[0]
	_, _ = e.Take(r, now)
	r.Arrived(e.Policy.Route(PagerDuty)) // PagerDuty accepts any key of the right form.

	e.SetPolicy(policyOf("twin", "mistyped"), now)
	assert.Empty(t, r.Owed)
	e.SetPolicy(policyOf("new", "corrected"), now)
	assert.Equal(t, ReasonAlert, r.Owed)
	assert.Equal(t, "new", r.Worker)
}
