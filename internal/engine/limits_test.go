package engine

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

func TestAHeldJobStartsAsSoonAsItsLimitHasRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(5, "mail", 2)
		q.room = func(request store.ClaimRequest) int {
			request.Outlook.Limited = true
			for _, r := range q.rows {
				if r.state == running {
					return 0
				}
			}
			return 1
		}
		w := q.connect().run(t, options(func(context.Context, jobs.Job) error { time.Sleep(time.Millisecond); return nil }))
		pass(5 * time.Millisecond)
		assert.Equal(t, 5, q.doneAtFirstAttempt())
		assert.Zero(t, w.Work().ShortClaim, "a limit is a reason for a short claim")
		assert.WithinDuration(t, time.Now(), w.Work().LimitedAt, 0)
	})
}

func TestAnEngineSleepsUntilARateAllowsAStart(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(3, "mail", 2)
		next := time.Now()
		q.room = func(request store.ClaimRequest) (room int) {
			if !time.Now().Before(next) {
				room, next = 1, next.Add(time.Minute)
			}
			*request.Outlook = store.Outlook{Limited: true, NextStart: time.Until(next)}
			return room
		}
		q.connect().run(t, options(succeed))
		pass(2 * time.Minute)
		assert.Equal(t, 3, q.in(done))
		q.edit(func() { assert.Less(t, len(q.claims), 20) })
	})
}

func TestClaimsAreToldOfOtherKindsAndOfBriefJobs(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		var last store.ClaimRequest
		q.room = func(request store.ClaimRequest) int { last = request; return request.Limit }
		o := options(succeed)
		o.Routes, o.Concurrency = Routes{"mail": {Handler: succeed}}, 1
		w := q.connect().run(t, o)
		for kind, passing := range map[string]bool{"mail": false, "fax": true} {
			q.add(1, kind, 2)
			w.Notice(health.Snapshot{Head: []health.Waiting{{Kind: kind}}})
			pass(time.Second)
			w.Arrived.Notify()
			pass(0)
			q.edit(func() { assert.Equal(t, passing, last.Passing, kind); assert.False(t, last.Brief) })
		}
		q.add(1, "mail", 2)
		w.Arrived.Notify()
		pass(0)
		q.edit(func() { assert.True(t, last.Brief) })
	})
}
