package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

var (
	errThrottled = jobs.Throttled(errors.New("HTTP 429"), time.Second)
	errGateway   = &jobs.UnavailableError{Err: errors.New("HTTP 502"), Suspected: true}
	errDown      = jobs.Unavailable(errors.New("connection refused"))
)

// eachFleet runs a test with one worker and with several, with many slots and with few.
func eachFleet(t *testing.T, test func(t *testing.T, q *fakeQueue, start func(maxAttempts int, handler jobs.Handler) *testWorker)) {
	t.Helper()
	for _, fleet := range []struct{ workers, slots int }{{1, 100}, {1, 1}, {3, 10}} {
		t.Run(fmt.Sprintf("%+v", fleet), func(t *testing.T) {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				test(t, q, func(maxAttempts int, handler jobs.Handler) (w *testWorker) {
					for range fleet.workers {
						o := options(func(ctx context.Context, job jobs.Job) error {
							time.Sleep(5 * time.Millisecond)
							return handler(ctx, job)
						})
						o.Concurrency, o.MaxAttempts = fleet.slots, maxAttempts
						w = q.connect().work(t, o)
					}
					return w
				})
			})
		})
	}
}

func TestAServiceThatRefusesEveryJobForAWhileCostsNoAttempt(t *testing.T) {
	for _, refusal := range []error{errThrottled, jobs.Throttled(errors.New("no Retry-After"), 0), errGateway, errDown} {
		t.Run(refusal.Error(), func(t *testing.T) {
			eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
				q.add(250, "mail", 2)
				until := time.Now().Add(20 * time.Second)
				w := start(1, func(context.Context, jobs.Job) error {
					if time.Now().Before(until) {
						return refusal
					}
					return nil
				})
				pass(19 * time.Second)
				assert.NotZero(t, w.Work().HandlerDownSince)
				pass(15 * time.Second)
				assert.Equal(t, 250, q.doneAtFirstAttempt())
				pass(30 * time.Second)
				assert.Zero(t, w.Work().HandlerDownSince)
			})
		})
	}
}

func TestASlowProbeHoldsNoOtherJobBackAndAnAcceptedOneEndsTheOutage(t *testing.T) {
	for _, accepts := range []bool{false, true} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(50, "mail", 2)
			until := time.Now().Add(3 * time.Second)
			w := q.connect().work(t, options(func(ctx context.Context, job jobs.Job) error {
				if time.Now().Before(until) {
					return errDown
				}
				if accepts {
					jobctx.From(ctx).(*attempt).Accept()
				}
				return taking(time.Hour)(ctx, job)
			}))
			pass(3*time.Second + 2*slowestProbe)
			assert.Greater(t, q.in(running), 1)
			work := w.Work()
			assert.Equal(t, accepts, work.HandlerDownSince.IsZero())
			assert.Equal(t, accepts, work.Attempts["mail"].Accepted.After(until))
			assert.Equal(t, accepts, q.in(running) == 50)
		})
	}
}

func TestAnOutageTakesOverTheStreakOfItsFirstRefusalsAndNoOther(t *testing.T) {
	for first, explained := range map[error]bool{errGateway: true, errors.New("HTTP 500"): false} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(suspectsNeeded-1, "mail", 2)
			crowded := time.Now().Add(5 * time.Second)
			w := q.connect().work(t, options(func(context.Context, jobs.Job) error {
				if time.Now().Before(crowded) {
					return first
				}
				return errGateway
			}))
			pass(5 * time.Second)
			streaks := w.Work().Streaks
			require.Len(t, streaks, 1)
			q.add(suspectsNeeded, "mail", 2)
			pass(time.Second)
			work := w.Work()
			require.NotZero(t, work.HandlerDownSince)
			assert.Equal(t, explained, len(work.Streaks) == 0)
			assert.Equal(t, explained, work.HandlerDownSince.Equal(streaks[0].Since), "it has the streak's age")
		})
	}
}

func TestARestIsKeptInFullByItsRouteAloneAndRaisesNoAlarm(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		var calls atomic.Int32
		o := options(succeed)
		o.Routes["mail"] = Route{Handler: func(context.Context, jobs.Job) error {
			if calls.Add(1) == 1 {
				return jobs.Throttled(errors.New("later"), 2*time.Minute)
			}
			time.Sleep(time.Second)
			return nil
		}}
		q.add(2, "mail", 2)
		w, began := q.connect().work(t, o), time.Now()
		pass(2 * time.Second)
		q.add(5, "mail", 2)
		q.add(5, "fax", 2)
		pass(117 * time.Second)
		assert.Equal(t, []int{2, 6}, []int{int(calls.Load()), q.in(done)})
		work := w.Work()
		require.Len(t, work.Holds.Rests, 1)
		assert.Equal(t, "mail", work.Holds.Rests[0].Kind)
		assert.WithinDuration(t, began.Add(2*time.Minute), work.Holds.Rests[0].Until, 0)
		assert.Zero(t, work.HandlerDownSince)
		assert.False(t, work.ShortClaim.After(began), "rested jobs were not passed over")
		pass(3 * time.Second)
		assert.Equal(t, 12, q.doneAtFirstAttempt())
		assert.False(t, w.Work().Holds.Any())
	})
}

func TestARateLimitKillsNoneOfItsVictims(t *testing.T) {
	eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
		q.add(200, "mail", 2)
		var mu sync.Mutex
		taken := map[int64]int{}
		start(1, func(context.Context, jobs.Job) error {
			mu.Lock()
			defer mu.Unlock()
			taken[time.Now().Unix()]++
			if taken[time.Now().Unix()] > 10 {
				return errThrottled
			}
			return nil
		})
		pass(50 * time.Second)
		assert.Equal(t, 200, q.doneAtFirstAttempt())
	})
}

func refusing(kind string, refusal error) jobs.Handler {
	return func(_ context.Context, job jobs.Job) error {
		if job.Kind == kind {
			return refusal
		}
		return nil
	}
}

func TestOneJobThatIsThrottledForEverStillEnds(t *testing.T) {
	eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
		q.add(1, "bad", 2)
		q.add(50, "mail", 2)
		start(5, refusing("bad", errThrottled))
		pass(20 * time.Second)
		assert.Equal(t, 50, q.doneAtFirstAttempt())
		assert.Equal(t, dead, q.row(1).state)
		assert.Equal(t, 5, q.row(1).attempts)
	})
}

func TestBadJobsAreNoOutageAndUseUpTheirAttempts(t *testing.T) {
	for _, c := range []struct {
		bad   int
		later time.Duration
	}{{6, 0}, {30, 0}, {30, 20 * time.Second}} {
		eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
			q.add(c.bad, "bad", 2)
			w := start(5, refusing("bad", errGateway))
			pass(c.later)
			q.add(40, "mail", 2)
			pass(time.Second)
			assert.Equal(t, 40, q.doneAtFirstAttempt(), c)
			pass(time.Minute)
			// Only a worker that has seen a success can blame a job, and chance decides which one draws it.
			for i := 0; q.connections > 1 && q.in(dead) < c.bad && i < 30; i++ {
				pass(time.Minute)
			}
			assert.Equal(t, c.bad, q.count(func(r *row) bool { return r.state == dead && r.attempts == 5 }), c)
			assert.Zero(t, w.Work().HandlerDownSince)
		})
	}
}

func TestALoneJobThatAGatewayRefusesEndsAfterSomePatience(t *testing.T) {
	eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
		q.add(1, "bad", 2)
		start(1, refusing("bad", errGateway))
		pass(10 * time.Second)
		assert.Zero(t, q.in(dead))
		pass(10 * time.Second)
		assert.Equal(t, 1, q.in(dead))
	})
}

func TestAnOutageThatBeginsMidwayBlamesNoJob(t *testing.T) {
	eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
		q.add(20, "mail", 2)
		until := time.Now().Add(30 * time.Second)
		start(1, func(_ context.Context, job jobs.Job) error {
			if job.Kind == "late" && time.Now().Before(until) {
				return errGateway
			}
			return nil
		})
		q.add(60, "late", 2)
		pass(45 * time.Second)
		assert.Equal(t, 80, q.doneAtFirstAttempt())
	})
}

func TestWhatTimedOutWhileTheWorkerWasFrozenIsNotTheHandlersFault(t *testing.T) {
	for frozen, wantDown := range map[time.Duration]bool{0: true, 5 * time.Second: false} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			thaw := make(chan struct{})
			o := options(func(context.Context, jobs.Job) error { <-thaw; return errDown })
			q.add(1, "mail", 2)
			w := q.connect().run(t, o)
			pass(1100 * time.Millisecond)
			q.edit(func() { w.conn.onHold = true }) // As if another worker took the job next.
			w.runner.mu.Lock()
			w.runner.freezes.awakeAt = w.runner.freezes.awakeAt.Add(-frozen) // A fake clock cannot leap.
			w.runner.mu.Unlock()
			close(thaw)
			pass(10 * time.Second)
			assert.Equal(t, wantDown, !w.Work().HandlerDownSince.IsZero())
			assert.Zero(t, q.row(1).attempts)
		})
	}
}
