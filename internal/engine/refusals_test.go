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

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

var (
	errThrottled = jobs.Throttled(errors.New("HTTP 429"), time.Second)
	errGateway   = &jobs.UnavailableError{Err: errors.New("HTTP 502"), Suspected: true}
	errNoAnswer  = rules.UnansweredError{Err: errors.New("HTTP 504")}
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

func TestABlipHoldsBackNoSlowJob(t *testing.T) {
	for _, refusal := range []error{errDown, errGateway, errNoAnswer, errThrottled} {
		for _, backlog := range []int{6, 100} {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				q.add(backlog, "mail", 2)
				until := time.Now().Add(3 * time.Second)
				w := q.connect().work(t, options(func(ctx context.Context, job jobs.Job) error {
					if time.Now().Before(until) {
						return refusal
					}
					return taking(2*time.Minute)(ctx, job)
				}))
				pass(10 * time.Second)
				assert.Equal(t, backlog, q.in(running), refusal)
				pass(10 * time.Second)
				assert.Zero(t, w.Work().HandlerDownSince, refusal)
				assert.Empty(t, w.Work().Streaks, refusal)
			})
		}
	}
}

func TestARestartThatCutsOffLongJobsIsNoOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(50, "mail", 2)
		w := q.connect().work(t, options(func(ctx context.Context, job jobs.Job) error {
			if job.Attempt == 1 {
				time.Sleep(time.Minute)
				return errNoAnswer
			}
			return taking(time.Hour)(ctx, job)
		}))
		pass(time.Minute + 15*time.Second)
		assert.Equal(t, 50, q.in(running))
		assert.Empty(t, w.Work().Streaks)
	})
}

func TestAnAcceptedJobEndsTheOutageAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(50, "mail", 2)
		until := time.Now().Add(3 * time.Second)
		w := q.connect().work(t, options(func(ctx context.Context, job jobs.Job) error {
			if time.Now().Before(until) {
				return errDown
			}
			jobctx.From(ctx).(*attempt).Accept()
			return taking(time.Hour)(ctx, job)
		}))
		pass(5 * time.Second)
		work := w.Work()
		assert.Zero(t, work.HandlerDownSince)
		assert.True(t, work.Attempts["mail"].Accepted.After(until))
		assert.Equal(t, 50, q.in(running))
	})
}

func TestAnOutageOfSlowRefusalsIsOneOutage(t *testing.T) {
	for _, refusal := range []error{errDown, errGateway, errNoAnswer} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(500, "mail", 2)
			w := q.connect().work(t, options(func(ctx context.Context, _ jobs.Job) error {
				wait.Sleep(ctx, 30*time.Second)
				return refusal
			}))
			pass(31 * time.Second)
			since := w.Work().HandlerDownSince
			require.NotZero(t, since)
			pass(5 * time.Minute)
			assert.Equal(t, since, w.Work().HandlerDownSince, refusal)
			assert.Zero(t, q.in(dead), refusal)
		})
	}
}

func TestARequestThatGotThroughUsesAnAttempt(t *testing.T) {
	for _, maxAttempts := range []int{1, 3} {
		eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
			q.add(5, "mail", 2)
			var deliveries atomic.Int32
			start(maxAttempts, func(context.Context, jobs.Job) error {
				deliveries.Add(1)
				return errNoAnswer
			})
			pass(time.Minute)
			assert.Equal(t, []int{5, 5 * maxAttempts}, []int{q.in(dead), int(deliveries.Load())})
		})
	}
}

func TestARequestThatMayHaveGotThroughIsSparedOnlyAFewTimes(t *testing.T) {
	eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
		q.add(5, "mail", 2)
		var deliveries atomic.Int32
		start(1, func(context.Context, jobs.Job) error {
			deliveries.Add(1)
			return errGateway
		})
		pass(20 * time.Minute)
		assert.Equal(t, 5, q.in(dead))
		assert.LessOrEqual(t, int(deliveries.Load()), 5*(sparedInAnOutage+1))
	})
}

func TestALongOutageKillsNoBacklog(t *testing.T) {
	for refusal, maxAttempts := range map[error]int{errDown: 1, errThrottled: 1, errGateway: 1, errNoAnswer: 5} {
		eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
			q.add(300, "mail", 2)
			until := time.Now().Add(5 * time.Minute)
			start(maxAttempts, func(context.Context, jobs.Job) error {
				if time.Now().Before(until) {
					return refusal
				}
				return nil
			})
			pass(5*time.Minute + 30*time.Second)
			assert.Zero(t, q.in(dead), refusal)
			assert.Equal(t, 300, q.in(done), refusal)
		})
	}
}

func TestOnlyTheProbesOfAnOutageSpendALastAttempt(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(500, "mail", 2)
		o := options(func(context.Context, jobs.Job) error {
			time.Sleep(time.Second)
			return errNoAnswer
		})
		o.Concurrency, o.MaxAttempts = 10, 1
		q.connect().work(t, o)
		pass(time.Minute)
		assert.Less(t, q.in(dead), 30, "those in flight, and one every few seconds")
	})
}

func TestOneJobThatAsksForALongRestHoldsUpTheOthersBriefly(t *testing.T) {
	eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
		q.add(1, "bad", 2)
		start(5, refusing("bad", jobs.Throttled(errors.New("HTTP 429"), time.Hour)))
		pass(time.Second)
		q.add(50, "mail", 2)
		pass(10 * time.Second)
		assert.Equal(t, 50, q.doneAtFirstAttempt())
		assert.Equal(t, scheduled, q.row(1).state)
	})
}

func TestOneRequestForALongRestIsBriefAfterAnotherRefusalToo(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "unlucky", 2)
		q.add(1, "bad", 2)
		var refused atomic.Bool
		o := options(func(ctx context.Context, job jobs.Job) error {
			if job.Kind == "unlucky" && !refused.Swap(true) {
				return errGateway
			}
			time.Sleep(time.Millisecond)
			return refusing("bad", jobs.Throttled(errors.New("HTTP 429"), time.Hour))(ctx, job)
		})
		q.connect().work(t, o)
		pass(time.Second)
		q.add(50, "mail", 2)
		pass(10 * time.Second)
		assert.Equal(t, 51, q.doneAtFirstAttempt())
	})
}

func TestASecondOutageKillsNoneOfTheBacklogOfTheFirst(t *testing.T) {
	eachFleet(t, func(t *testing.T, q *fakeQueue, start func(int, jobs.Handler) *testWorker) {
		q.add(100, "mail", 2)
		began := time.Now()
		var served atomic.Int32
		w := start(1, func(context.Context, jobs.Job) error {
			if passed := time.Since(began); passed < 10*time.Second || passed < time.Minute && served.Add(1) > 5 {
				return errGateway
			}
			return nil
		})
		pass(55 * time.Second)
		assert.NotZero(t, w.Work().HandlerDownSince)
		pass(time.Minute)
		assert.Equal(t, 100, q.doneAtFirstAttempt())
	})
}

func TestAHangNeedsSeveralJobsInARowAndEndsWithThem(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		o := options(taking(time.Hour))
		o.JobTimeout, o.MaxAttempts = time.Minute, 3
		w := q.connect().work(t, o)
		q.add(4, "mail", 2)
		pass(150 * time.Second)
		assert.Zero(t, w.Work().HandlerHungSince, "a job counts once")
		q.add(1, "mail", 2)
		pass(61 * time.Second)
		since := w.Work().HandlerHungSince
		assert.NotZero(t, since)
		pass(100 * time.Second)
		assert.Equal(t, since, w.Work().HandlerHungSince, "the next try has not ended yet")
		pass(time.Minute)
		assert.Equal(t, 5, q.in(dead))
		assert.Zero(t, w.Work().HandlerHungSince, "nothing is left to try")
	})
}

func TestHandlersThatIgnoreTheirContextAreBoundedAndReported(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		var calls gauge
		letGo := make(chan struct{})
		o := options(succeed)
		o.Concurrency, o.JobTimeout, o.MaxAttempts = 10, 10*time.Second, 20
		o.Routes["deaf"] = Route{Handler: func(context.Context, jobs.Job) error {
			calls.add(1)
			defer calls.add(-1)
			<-letGo
			return nil
		}}
		q.add(500, "deaf", 2)
		w := q.connect().work(t, o)
		pass(10 * time.Minute)
		assert.Less(t, calls.peak(), 20)
		work := w.Work()
		assert.Equal(t, calls.peak(), work.Abandoned)
		assert.NotZero(t, work.HandlerHungSince)
		q.add(20, "mail", 2)
		pass(time.Second)
		assert.Equal(t, 20, q.in(done), "other handlers go on")
		close(letGo)
		pass(20 * time.Second)
		assert.Equal(t, 520, q.in(done))
		assert.Zero(t, w.Work().HandlerHungSince)
	})
}

func TestARestIsKeptInFullByItsRouteAloneAndRaisesNoAlarm(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		var calls atomic.Int32
		o := options(succeed)
		o.Routes["mail"] = Route{Handler: func(context.Context, jobs.Job) error {
			if calls.Add(1) <= 2 {
				time.Sleep(time.Millisecond)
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
		assert.Equal(t, []int{2, 5}, []int{int(calls.Load()), q.in(done)})
		work := w.Work()
		require.Len(t, work.Holds.Rests, 1)
		assert.Equal(t, "mail", work.Holds.Rests[0].Kind)
		assert.WithinDuration(t, began.Add(2*time.Minute), work.Holds.Rests[0].Until, time.Millisecond)
		assert.Zero(t, work.HandlerDownSince)
		assert.False(t, work.ShortClaim.After(began), "rested jobs were not passed over")
		pass(3 * time.Second)
		assert.Equal(t, 12, q.doneAtFirstAttempt())
		assert.False(t, w.Work().Holds.Any())
	})
}

func TestAJobThatIsRefusedWithinTheFirstRestRaisesNoAlarm(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		w := q.connect().work(t, options(refusing("early", jobs.Throttled(errors.New("HTTP 429"), time.Minute))))
		for range 2 {
			q.add(1, "early", 2)
			pass(10 * time.Second)
		}
		assert.NotEmpty(t, w.Work().Holds.Rests)
		assert.Zero(t, w.Work().HandlerDownSince)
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

func TestAJobsOwnRestsDoNotExcuseIt(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "bad", 2)
		q.connect().work(t, options(refusing("bad", errThrottled)))
		pass(2500 * time.Millisecond) // It is refused again before any other job can show it up.
		for range 300 {
			q.add(1, "mail", 2)
			pass(100 * time.Millisecond)
		}
		assert.Positive(t, q.row(1).attempts)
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
