package engine

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/jobs"
)

func counting(g *gauge, each time.Duration) jobs.Handler {
	return func(context.Context, jobs.Job) error {
		g.add(1)
		defer g.add(-1)
		time.Sleep(each)
		return nil
	}
}

func TestAKindKeepsToItsOwnConcurrencyAndHoldsUpNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(40, "video", 2)
		q.add(16, "mail", 2)
		var videos gauge
		o := options(nil)
		o.Concurrency = 10
		o.Routes = Routes{"video": {Handler: counting(&videos, time.Second), Concurrency: 2}, AnyKind: {Handler: taking(time.Second)}}
		w := q.connect().work(t, o)
		pass(2500 * time.Millisecond)
		assert.Equal(t, 4+16, q.in(done))
		assert.Equal(t, []string{"video"}, w.Work().Holds.FullKinds)
		assert.Zero(t, w.Work().ShortClaim, "the waiting videos were not passed over")
		pass(19 * time.Second)
		assert.Equal(t, []int{56, 2}, []int{q.doneAtFirstAttempt(), videos.peak()})

		pass(time.Second)
		q.edit(func() { q.claims = nil })
		q.add(1, "mail", 2)
		pass(3 * time.Second)
		assert.Equal(t, 57, q.in(done))
		q.edit(func() { assert.NotContains(t, q.claims, 2, "a kind with no jobs costs no claim of its own") })
	})
}

func TestCappedKindsLeaveTurnsForTheRest(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(50, "a", 2)
		q.add(50, "b", 2)
		q.add(1, "mail", 2)
		var mails gauge
		o := options(nil)
		capped := Route{Handler: taking(time.Second), Concurrency: 1}
		o.Concurrency, o.Routes = 2, Routes{"a": capped, "b": capped, "mail": {Handler: counting(&mails, 0)}}
		q.connect().work(t, o)
		pass(10 * time.Second)
		assert.Equal(t, 1, mails.peak())
	})
}

func TestAKindHasItsOwnTimeoutAndAttempts(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "video", 2)
		q.add(1, "mail", 2)
		o := options(nil)
		o.Routes = Routes{
			"video": {Handler: taking(5 * time.Second), Timeout: time.Second, MaxAttempts: 1},
			AnyKind: {Handler: taking(5 * time.Second)},
		}
		q.connect().work(t, o)
		pass(6 * time.Second)
		assert.Equal(t, []int{1, 1}, []int{q.in(dead), q.in(done)})
	})
}

func TestOneKindsSuccessesDoNotEndAnothersHang(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(5, "video", 2)
		q.add(1, "mail", 2)
		o := options(taking(2 * time.Second))
		o.Routes["video"] = Route{Handler: taking(time.Hour), Timeout: time.Second, MaxAttempts: 1}
		w := q.connect().run(t, o)
		pass(3 * time.Second)
		assert.Equal(t, 1, q.in(done))
		assert.WithinDuration(t, time.Now().Add(-2*time.Second), w.Work().HandlerHungSince, 0)
		pass(staleAfter)
		assert.Zero(t, w.Work().HandlerHungSince)
	})
}
