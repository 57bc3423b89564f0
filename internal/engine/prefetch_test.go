package engine

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

const roundTrip = 20 * time.Millisecond

// farAway has claims and writes take different times. If they ended at one instant, chance would decide how outcomes are batched.
func (q *fakeQueue) farAway() { q.claimTakes, q.writeTakes = roundTrip-roundTrip/8, roundTrip }

func (q *fakeQueue) largestClaim() (most int) {
	q.edit(func() { most = slices.Max(q.claims) })
	return most
}

func TestBriefJobsArePrefetchedWithinTheSlotsAndTheBoundOnRepeats(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(4000, "mail", 2)
		q.farAway()
		var slots, unrecorded gauge
		q.refuseWrite = func(string) store.WriteResult { unrecorded.add(-1); return store.WriteResult{} }
		w := q.connect().run(t, options(func(context.Context, jobs.Job) error {
			slots.add(1)
			defer slots.add(-1)
			unrecorded.add(1)
			time.Sleep(time.Millisecond)
			return nil
		}))
		pass(30 * roundTrip) // One set of slots for each round trip would take 40.
		assert.Equal(t, 4000, q.doneAtFirstAttempt())
		assert.Equal(t, Tally{Started: 4000, Done: 4000, Direct: 4000}, w.Tally())
		assert.Equal(t, 100, slots.peak())
		assert.Equal(t, 200, unrecorded.peak())
	})
}

func TestNothingElseIsPrefetched(t *testing.T) {
	for name, change := range map[string]func(*fakeQueue, *Options){
		"slow jobs": func(_ *fakeQueue, o *Options) { o.Routes[AnyKind] = Route{Handler: taking(longestBriefRun)} },
		"few slots": func(_ *fakeQueue, o *Options) { o.Concurrency = prefetchFromSlots - 1 },
		"a rate": func(q *fakeQueue, _ *Options) {
			q.room = func(request store.ClaimRequest) int { request.Outlook.MayWait = false; return request.Limit }
		},
	} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(500, "mail", 2)
			q.farAway()
			o := options(succeed)
			change(q, &o)
			q.connect().run(t, o)
			pass(time.Second)
			assert.Equal(t, 500, q.in(done), name)
			assert.Equal(t, o.Concurrency, q.largestClaim(), name)
		})
	}
}

func TestJobsThatFindNoSlotGoBackToTheirPlacesForFree(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(150, "brief", 2)
		q.add(500, "slow", 2)
		q.farAway()
		o := options(succeed)
		o.Routes["slow"] = Route{Handler: taking(time.Minute)}
		w := q.connect().run(t, o)
		pass(time.Second)
		assert.Equal(t, 200, q.largestClaim())
		assert.Equal(t, 100, q.in(running))
		assert.Equal(t, 400, q.count(func(r *row) bool {
			id, _ := strconv.Atoi(r.id)
			return r.state == ready && r.attempts == 0 && id > 250
		}))
		pass(5 * time.Minute)
		assert.Equal(t, 650, q.doneAtFirstAttempt())
		assert.Equal(t, Tally{Started: 650, Done: 650, Direct: 650}, w.Tally())
		assert.Equal(t, w.Shared.memory, w.Shared.freeBytes)
	})
}

func TestAStopStartsNoJobThatWasPrefetched(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1000, "mail", 2)
		q.writeTakes = 4 * roundTrip
		w := q.connect().run(t, options(succeed))
		pass(roundTrip)
		assert.Greater(t, q.in(running), 200)
		w.stop()
		assert.Equal(t, 200, q.doneAtFirstAttempt())
		assert.Equal(t, 800, q.count(func(r *row) bool { return r.state == ready && r.attempts == 0 }))
	})
}

func TestAHandlerThatAsksForARestGetsNoJobThatWasPrefetched(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1000, "mail", 2)
		q.writeTakes = roundTrip
		began := time.Now()
		w := q.connect().run(t, options(func(context.Context, jobs.Job) error {
			time.Sleep(time.Millisecond)
			if time.Since(began) > roundTrip {
				return jobs.Throttled(assert.AnError, time.Minute)
			}
			return nil
		}))
		pass(time.Second)
		assert.LessOrEqual(t, w.Tally().Started-q.in(done), 100, "only those that had begun")
		assert.Zero(t, q.in(running))
	})
}
