package alert

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

// A pager keeps alerts as PagerDuty documents it: only a trigger whose key has no open alert tells anyone.
type pager struct {
	*script
	set     *Set
	service *service[pagerDutyPost]
}

func newPager(t *testing.T, verdict queue.Verdict, tiers string) pager {
	p := pager{script: newScript(t, verdict, tiers), service: pagerDutyService(t)}
	p.set = newSet(t, Config{PagerDutyURL: p.service.url, PagerDutyKey: routingKey})
	p.answer = p.deliver
	return p
}

func (p pager) deliver(channel Name, m Message) error {
	if channel != PagerDuty {
		return nil
	}
	return p.set.Notify(p.t.Context(), channel, m)
}

// pages lists the alerts that were opened, with KEY for the incident's key, and counts those that still are.
func (p pager) pages() (pages []string, open int) {
	isOpen := map[string]bool{}
	for _, r := range p.service.all() {
		switch {
		case r.body.Action == "resolve":
			delete(isOpen, r.body.Dedup)
		case !isOpen[r.body.Dedup]:
			isOpen[r.body.Dedup] = true
			pages = append(pages, strings.Replace(r.body.Dedup, p.incident().Key, "KEY", 1)+" "+r.body.Payload.Severity)
		}
	}
	return pages, len(isOpen)
}

func (p pager) pagedAndResolved(want ...string) {
	p.t.Helper()
	pages, open := p.pages()
	assert.Equal(p.t, want, pages)
	assert.Zero(p.t, open)
}

func TestAWarningThatTurnsCriticalPagesAnew(t *testing.T) {
	p := newPager(t, verdictWarning, "0s:pagerduty")
	p.turn(time.Minute, verdictBlind)
	p.turn(2*time.Minute, verdictDenied)
	p.turn(3*time.Minute, verdictWarning)
	p.turn(4*time.Minute, verdictBlind) // Too soon to be a relapse.
	p.turn(time.Hour, verdictWarning)
	p.turn(2*time.Hour, verdictBlind)
	p.until(3 * time.Hour)
	_, open := p.pages()
	assert.Equal(t, 3, open, "nothing is resolved while the trouble lasts")
	p.resolveAt(3 * time.Hour)
	p.pagedAndResolved("KEY warning", "KEY-2 critical", "KEY-3 critical")
}

func TestALaterTierIsPagedUnderTheIncidentsKey(t *testing.T) {
	p := newPager(t, verdictWarning, "0s:slack,1m:pagerduty,5m:pagerduty")
	p.turn(time.Minute, verdictBlind)
	p.resolveAt(time.Hour)
	p.pagedAndResolved("KEY critical")
}

func TestCriticalTroubleThatPagerDutyFirstHeardOfAsAWarningPages(t *testing.T) {
	p := newPager(t, verdictBlind, "0s:pagerduty")
	p.record.Trouble(verdictWarning, p.now)
	p.turn(time.Minute, verdictBlind)
	p.resolveAt(time.Hour)
	p.pagedAndResolved("KEY warning", "KEY-2 critical")
}

func TestARetriedPageKeepsItsKey(t *testing.T) {
	p := newPager(t, verdictWarning, "0s:pagerduty")
	p.turn(time.Minute, verdictBlind)
	p.answer = func(channel Name, m Message) error {
		if err := p.deliver(channel, m); err != nil || p.elapsed() > 2*time.Minute {
			return err
		}
		return errChannelDown // The reply was lost.
	}
	p.resolveAt(time.Hour)
	p.pagedAndResolved("KEY warning", "KEY-2 critical")
}

func TestAPageThatACutOffWorkerSentBeforeTheEndIsResolved(t *testing.T) {
	p := newPager(t, verdictWarning, "0s:pagerduty")
	others := p.until(time.Minute).record.Clone()
	p.turn(time.Minute, verdictBlind)
	cutOff := p.until(2 * time.Minute).record

	p.record = others
	p.resolveAt(3 * time.Minute)
	p.record.Merge(cutOff)
	p.until(48 * time.Hour)
	p.pagedAndResolved("KEY warning", "KEY-2 critical")
}

func TestEveryTriggeredKeyIsResolvedThroughOutagesAndRestarts(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		t.Run("", func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			p := newPager(t, verdictWarning, "0s:pagerduty")
			p.answer = func(channel Name, m Message) error {
				switch random.IntN(4) {
				case 0:
					return errChannelDown
				case 1:
					require.NoError(t, p.deliver(channel, m))
					return errChannelDown
				}
				return p.deliver(channel, m)
			}
			for range 12 {
				verdict := []queue.Verdict{verdictWarning, verdictBlind, verdictDenied}[random.IntN(3)]
				p.turn(p.elapsed()+time.Duration(random.IntN(600))*time.Second, verdict)
				if plan := p.incident().Plan(p.policy, p.now); len(plan) > 0 && !plan[0].At.After(p.now) && random.IntN(3) == 0 {
					require.NoError(t, p.deliver(PagerDuty, p.incident().Begin("mail", plan[0], p.now).Message)) // Its worker dies.
				}
				stored, err := json.Marshal(p.record)
				require.NoError(t, err)
				p.record = Record{}
				require.NoError(t, json.Unmarshal(stored, &p.record))
			}
			p.turn(p.elapsed(), verdictBlind)
			p.resolveAt(p.elapsed() + time.Hour)
			pages, open := p.pages()
			assert.Contains(t, strings.Join(pages, ", "), "critical", "seed %d", seed)
			assert.Zero(t, open, "seed %d", seed)
		})
	}
}

func TestAResolutionOutlastsALongOutageOfItsChannel(t *testing.T) {
	s := newScript(t, verdictBlind, "0s:pagerduty")
	s.until(time.Minute).fail(PagerDuty, errChannelDown, 5*time.Hour)
	s.resolveAt(time.Minute)
	assert.Regexp(t, `^5h\d+m\d+s resolved$`, s.attempts[PagerDuty][len(s.attempts[PagerDuty])-1])
}
