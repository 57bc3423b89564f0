package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// calls notes what a batch handler was given.
type calls struct {
	gauge
	mu      sync.Mutex
	batches [][]jobs.Job
}

func (c *calls) route(size int, within time.Duration, handler jobs.BatchHandler) Route {
	return Route{Batch: &Batch{Size: size, Wait: within, Handler: func(ctx context.Context, batch []*jobs.Delivery) error {
		c.mu.Lock()
		c.batches = append(c.batches, xslices.Map(batch, func(d *jobs.Delivery) jobs.Job { return d.Job }))
		c.mu.Unlock()
		c.add(1)
		defer c.add(-1)
		return handler(ctx, batch)
	}}}
}

func (c *calls) options(size int, within time.Duration, handler jobs.BatchHandler) Options {
	o := options(nil)
	o.Routes = Routes{AnyKind: c.route(size, within, handler)}
	return o
}

func (c *calls) sizes() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return xslices.Map(c.batches, func(batch []jobs.Job) int { return len(batch) })
}

func batchTaking(d time.Duration) jobs.BatchHandler {
	return func(ctx context.Context, _ []*jobs.Delivery) error { return taking(d)(ctx, jobs.Job{}) }
}

func has(batch []*jobs.Delivery, id string) bool {
	return slices.ContainsFunc(batch, func(d *jobs.Delivery) bool { return d.Job.ID == id })
}

func TestABacklogFillsEveryBatchWhateverTheConcurrency(t *testing.T) {
	for _, c := range []struct{ slots, ofKind, size, atOnce int }{{100, 0, 500, 3}, {1, 0, 100, 1}, {4, 0, 30, 4}, {100, 2, 100, 2}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				q.add(1500, "embed", 2)
				var got calls
				route := got.route(c.size, time.Second, batchTaking(2*time.Second))
				route.Concurrency = c.ofKind
				o := options(nil)
				o.Concurrency, o.Routes = c.slots, Routes{"embed": route}
				w := q.connect().work(t, o)
				pass(time.Second)
				assert.Len(t, w.Work().Running, c.atOnce, "a call takes one slot")
				assert.Equal(t, c.atOnce*c.size, q.in(running), "no more jobs are claimed than those")
				pass(time.Duration(1500/c.size/c.atOnce+1) * 2100 * time.Millisecond)
				assert.Equal(t, 1500, q.doneAtFirstAttempt())
				assert.Equal(t, slices.Repeat([]int{c.size}, 1500/c.size), got.sizes())
				assert.Equal(t, c.atOnce, got.peak())
				assert.Less(t, len(q.claims), 400, "jobs are not claimed one by one")
			})
		})
	}
}

func TestMixedKindsFillBatchesOfTheirOwnAndShareTheSlots(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		for range 100 {
			for _, kind := range []string{"a", "b", "c", "single"} {
				q.add(1, kind, 2)
			}
		}
		q.claimTakes = time.Millisecond
		var got calls
		o := got.options(50, time.Minute, batchTaking(100*time.Millisecond))
		o.Concurrency = 2
		o.Routes["single"] = Route{Handler: func(ctx context.Context, job jobs.Job) error {
			got.add(1)
			defer got.add(-1)
			return taking(100*time.Millisecond)(ctx, job)
		}}
		q.connect().work(t, o)
		pass(10 * time.Second)
		assert.Equal(t, 400, q.doneAtFirstAttempt())
		assert.Equal(t, slices.Repeat([]int{50}, 6), got.sizes())
		assert.Equal(t, 2, got.peak())
		for _, batch := range got.batches {
			assert.Len(t, slices.Compact(xslices.Map(batch, func(job jobs.Job) string { return job.Kind })), 1)
		}
	})
}

func TestAJobThatWaitsForItsBatchTakesNoSlotAndNoneOfItsTime(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		var got calls
		o := got.options(10, time.Minute, batchTaking(time.Second))
		o.Concurrency, o.JobTimeout = 1, 2*time.Second
		o.Routes["single"] = Route{Handler: succeed}
		q.add(1, "embed", 2)
		w := q.connect().work(t, o)
		pass(30 * time.Second)
		q.add(2, "embed", 2)
		q.add(1, "single", 2)
		pass(29 * time.Second)
		assert.Equal(t, done, q.row(4).state)
		assert.Empty(t, got.sizes())
		assert.Empty(t, w.Work().Running)
		pass(3 * time.Second)
		assert.Equal(t, []int{3}, got.sizes(), "the wait is that of the first job")
		assert.Equal(t, 4, q.doneAtFirstAttempt())
	})
}

func TestJobsThatComeThroughTheLoopOneByOneShareABatch(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		var got calls
		o := got.options(3, time.Minute, batchTaking(2*time.Second))
		o.Concurrency, o.LoopAnswers = 1, func() bool { return true }
		w := q.connect().work(t, o)
		var processing sync.WaitGroup
		for range 3 {
			q.add(1, "embed", 2)
			fetched := w.Fetch(t.Context())
			require.Len(t, fetched, 1)
			assert.Equal(t, o.JobTimeout+time.Minute, fetched[0].Timeout)
			processing.Go(func() {
				ending, err := w.Process(t.Context(), fetched[0].Ticket)
				assert.NoError(t, err)
				assert.Equal(t, Ending{Outcome: rules.Done, Took: 2 * time.Second}, ending)
			})
			pass(5 * time.Second)
		}
		processing.Wait()
		assert.Equal(t, []int{3}, got.sizes())
		assert.Equal(t, Tally{Started: 3, Done: 3}, w.Tally())
	})
}

func TestEachJobOfABatchHasItsOwnOutcome(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(4, "embed", 2)
		var got calls
		q.connect().work(t, got.options(4, time.Minute, func(_ context.Context, batch []*jobs.Delivery) error {
			batch[1].Err = errors.New("not now")
			batch[2].Err = jobs.Permanent(errors.New("never"))
			batch[3].Err = jobs.Snooze(time.Hour)
			return nil
		}))
		pass(100 * time.Millisecond)
		states := xslices.Map([]int{1, 2, 3, 4}, func(id int) string { return fmt.Sprint(q.row(id).state, " ", q.row(id).attempts) })
		assert.Equal(t, []string{"done 1", "scheduled 1", "dead 1", "scheduled 0"}, states)
	})
}

func TestAJobThatFailsItsWholeBatchIsTheOnlyOneToPay(t *testing.T) {
	for name, fail := range map[string]func(context.Context, []*jobs.Delivery) error{
		"an error":    func(context.Context, []*jobs.Delivery) error { return errors.New("HTTP 500") },
		"for good":    func(context.Context, []*jobs.Delivery) error { return jobs.Permanent(errors.New("HTTP 422")) },
		"no answer":   func(context.Context, []*jobs.Delivery) error { return errNoAnswer },
		"a gateway":   func(context.Context, []*jobs.Delivery) error { return errGateway },
		"a panic":     func(context.Context, []*jobs.Delivery) error { panic("bad") },
		"a timeout":   batchTaking(time.Hour),
		"not a reply": func(context.Context, []*jobs.Delivery) error { time.Sleep(20 * time.Second); return nil },
		"a timeout that is noted for each job": func(ctx context.Context, batch []*jobs.Delivery) error {
			<-ctx.Done()
			for _, delivery := range batch {
				delivery.Err = ctx.Err()
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				q.add(100, "embed", 2)
				var got calls
				o := got.options(100, time.Second, func(ctx context.Context, batch []*jobs.Delivery) error {
					if has(batch, "37") {
						return fail(ctx, batch)
					}
					return nil
				})
				o.MaxAttempts, o.JobTimeout = 1, 5*time.Second
				w := q.connect().work(t, o)
				pass(time.Minute)
				assert.Equal(t, 99, q.doneAtFirstAttempt())
				assert.Equal(t, dead, q.row(37).state)
				assert.LessOrEqual(t, len(got.sizes()), 25)
				work := w.Work()
				assert.Empty(t, work.Streaks)
				assert.Zero(t, work.HandlerDownSince)
				assert.Zero(t, work.HandlerHungSince)
			})
		})
	}
}

func TestAHandlerThatFailsEveryBatchIsFailingAndItsJobsRunOut(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(100, "embed", 2)
		var got calls
		o := got.options(100, time.Second, func(context.Context, []*jobs.Delivery) error { return errors.New("HTTP 500") })
		o.MaxAttempts = 2
		w := q.connect().work(t, o)
		pass(5 * time.Second)
		assert.Equal(t, 100, q.in(dead))
		assert.Len(t, got.sizes(), 1+10+100+100, "a job that has failed alone is retried alone")
		assert.NotEmpty(t, w.Work().Streaks)
	})
}

func TestARefusedBatchIsOneRequestToTheBreaker(t *testing.T) {
	for refusal, heldFor := range map[error]time.Duration{
		errGateway: 0, errNoAnswer: 0, jobs.Throttled(errors.New("HTTP 429"), time.Hour): 8 * time.Second,
	} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(50, "embed", 2)
			var got calls
			w := q.connect().work(t, got.options(50, time.Second, func(ctx context.Context, _ []*jobs.Delivery) error {
				if len(got.sizes()) == 1 {
					return refusal
				}
				wait.Sleep(ctx, time.Second)
				return nil
			}))
			pass(100 * time.Millisecond)
			assert.Zero(t, w.Work().HandlerDownSince, refusal)
			q.add(50, "embed", 2)
			pass(heldFor + 4*time.Second)
			assert.Equal(t, done, q.row(100).state, refusal)
		})
	}
}

func TestAnOutageCostsBatchesNoAttempt(t *testing.T) {
	for _, refusal := range []error{errThrottled, errGateway, errDown} {
		t.Run(refusal.Error(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				q.add(200, "embed", 2)
				until := time.Now().Add(20 * time.Second)
				var got calls
				o := got.options(100, time.Second, func(context.Context, []*jobs.Delivery) error {
					time.Sleep(5 * time.Millisecond)
					if time.Now().Before(until) {
						return refusal
					}
					return nil
				})
				o.MaxAttempts = 1
				w := q.connect().work(t, o)
				pass(19 * time.Second)
				assert.NotZero(t, w.Work().HandlerDownSince)
				assert.Less(t, len(got.sizes()), 50)
				pass(15 * time.Second)
				assert.Equal(t, 200, q.doneAtFirstAttempt())
			})
		})
	}
}

func TestAJobThatIsCancelledOrLostWhileItWaitsIsLeftOut(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(3, "embed", 2)
		var got calls
		w := q.connect().work(t, got.options(10, time.Minute, batchTaking(0)))
		pass(time.Second)
		q.edit(func() { q.rows[0].state, q.rows[1].state = cancelled, done })
		pass(2 * time.Second)
		assert.Equal(t, 1, w.leases.count(), "they are let go at once")
		pass(time.Minute)
		assert.Equal(t, []int{1}, got.sizes())
		assert.Equal(t, done, q.row(3).state)
	})
}

func TestACallEndsOnlyWhenNoneOfItsJobsIsWanted(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(4, "embed", 2)
		var got calls
		causes := make(chan error, 2)
		w := q.connect().work(t, got.options(2, time.Second, func(ctx context.Context, batch []*jobs.Delivery) error {
			defer func() { causes <- context.Cause(batch[0].Context) }()
			return batchTaking(time.Minute)(ctx, batch)
		}))
		pass(time.Second)
		q.edit(func() { q.rows[0].state, q.rows[2].state, q.rows[3].state = cancelled, cancelled, cancelled })
		pass(10 * time.Second)
		assert.Len(t, w.Work().Running, 1)
		assert.Equal(t, 2, w.leases.count(), "a cancelled job is held while the handler has it")
		pass(time.Minute)
		assert.Equal(t, []state{cancelled, done}, []state{q.row(1).state, q.row(2).state})
		assert.Equal(t, []error{jobs.ErrCancelled, jobs.ErrCancelled}, []error{<-causes, <-causes})
	})
}

func TestAStoppingWorkerGivesBackWaitingJobsAndThoseThatOutlastItsGrace(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(5, "quick", 2)
		q.add(7, "slow", 2)
		var got calls
		w := q.connect().work(t, got.options(5, time.Hour, func(ctx context.Context, batch []*jobs.Delivery) error {
			return batchTaking(map[string]time.Duration{"quick": 3 * time.Second, "slow": time.Hour}[batch[0].Job.Kind])(ctx, batch)
		}))
		pass(time.Second)
		go w.stop()
		pass(time.Second)
		assert.Equal(t, 2, q.in(ready))
		pass(testGrace)
		assert.Equal(t, 5, q.in(done))
		assert.Equal(t, 7, q.count(func(r *row) bool { return r.state == ready && r.attempts == 0 && r.setbacks.BatchLimit == 0 }))
	})
}

func TestABatchIsBoundedInBytes(t *testing.T) {
	for memory, want := range map[int][]int{DefaultPayloadMemory: {4, 4, 4}, 4 << 20: {2, 2, 2, 2, 2, 2}} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(12, "embed", 1<<20)
			var got calls
			o := got.options(100, time.Hour, batchTaking(time.Second))
			o.Shared = NewShared(memory)
			q.connect().work(t, o)
			pass(10 * time.Second)
			assert.Equal(t, want, got.sizes())
			assert.Equal(t, 12, q.doneAtFirstAttempt())
		})
	}
}
