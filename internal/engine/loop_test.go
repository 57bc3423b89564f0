package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func withLoop(dispatch Dispatch, handler jobs.Handler) Options {
	o := options(handler)
	o.Dispatch, o.LoopAnswers = dispatch, func() bool { return true }
	return o
}

// runLoop does what the workflow does, with 20 ms for each step, and follows the size of its fetches.
func (w *testWorker) runLoop(t *testing.T) *gauge {
	var fetches gauge
	go func() {
		for t.Context().Err() == nil {
			fetched := w.Fetch(t.Context())
			fetches.add(len(fetched))
			fetches.add(-len(fetched))
			wait.Sleep(t.Context(), 20*time.Millisecond)
			for _, job := range fetched {
				go func() { _, _ = w.Process(t.Context(), job.Ticket) }()
			}
		}
	}()
	pass(0)
	return &fetches
}

func (w *testWorker) enqueue(n, size int) {
	w.conn.add(n, "mail", size)
	w.Arrived.Notify()
	pass(0)
}

func TestAFetchedJobHoldsItsSlotUntilProcessRunsIt(t *testing.T) {
	for _, size := range []int{2, 100_000} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			o := withLoop(DispatchAuto, taking(3*time.Second))
			o.Concurrency = 1
			q.add(2, "mail", size)
			w, began := q.connect().run(t, o), time.Now()
			fetched := w.Fetch(t.Context())
			require.Len(t, fetched, 1)
			ticket := fetched[0].Ticket
			assert.Equal(t, Fetched{ID: "1", Kind: "mail", Attempt: 1, Worker: o.Worker, Ticket: ticket, Timeout: time.Hour}, fetched[0])
			assert.NotEqual(t, q.row(1).token, ticket)
			assert.Zero(t, time.Since(began))
			pass(900 * time.Millisecond)
			assert.Equal(t, 1, q.in(running))
			assert.Zero(t, w.Tally())

			impatient, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := w.Process(impatient, ticket)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			for range 2 { // One joins the attempt, and one remembers it.
				ending, err := w.Process(t.Context(), ticket)
				require.NoError(t, err)
				assert.Equal(t, Ending{Outcome: rules.Done, Took: 3 * time.Second}, ending)
			}
			assert.Equal(t, Tally{Started: 1, Done: 1}, w.Tally())
			pass(keepEnding)
			_, err = w.Process(t.Context(), ticket)
			require.ErrorIs(t, err, ErrUnknownTicket)
			assert.Equal(t, 2, q.doneAtFirstAttempt())
		})
	}
}

func TestAnEndingNamesAFailureWithoutItsText(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 2)
		w := q.connect().run(t, withLoop(DispatchAuto, func(context.Context, jobs.Job) error {
			return jobs.RetryAfter(errors.New("a secret"), time.Minute)
		}))
		ending, err := w.Process(t.Context(), w.Fetch(t.Context())[0].Ticket)
		require.NoError(t, err)
		assert.Equal(t, Ending{Outcome: rules.Retry, RetryIn: time.Minute, Class: "an error from the handler"}, ending)
	})
}

func TestNoJobWaitsASecondForTheLoop(t *testing.T) {
	for _, dispatch := range []Dispatch{DispatchAuto, DispatchTemporal} {
		for _, fetchAfter := range []time.Duration{0, 400 * time.Millisecond, 800 * time.Millisecond, time.Minute} {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				q.add(1, "mail", 2)
				w := q.connect().run(t, withLoop(dispatch, taking(time.Minute)))
				time.AfterFunc(fetchAfter, func() { w.Fetch(t.Context()) })
				pass(450 * time.Millisecond)
				assert.Zero(t, w.Tally().Started)
				pass(549 * time.Millisecond)
				assert.Equal(t, 1, w.Tally().Started, "%s, fetched after %s", dispatch, fetchAfter)
			})
		}
	}
}

func TestOnceProcessIsLateJobsRunAtOnceUntilItComes(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 2)
		w := q.connect().run(t, withLoop(DispatchAuto, taking(time.Minute)))
		ticket := w.Fetch(t.Context())[0].Ticket
		pass(time.Second)
		w.enqueue(1, 2)
		assert.Equal(t, Tally{Started: 2, Direct: 1}, w.Tally())
		ending, err := w.Process(t.Context(), ticket)
		require.NoError(t, err)
		assert.Equal(t, Ending{Outcome: rules.Done, Took: time.Minute}, ending)
		w.enqueue(1, 2)
		assert.Equal(t, ready, q.row(3).state)
	})
}

func TestJobsRunAtOnceWhereTheLoopIsNotWanted(t *testing.T) {
	away := withLoop(DispatchTemporal, succeed)
	away.LoopAnswers = func() bool { return false }
	for _, o := range []Options{options(succeed), withLoop(DispatchDirect, succeed), away} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			w := q.connect().run(t, o)
			w.runLoop(t)
			w.enqueue(1, 2)
			assert.Equal(t, Tally{Started: 1, Done: 1, Direct: 1}, w.Tally())
		})
	}
}

func TestABacklogRunsDirectlyAtOnce(t *testing.T) {
	for _, fetching := range []bool{true, false} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			o := withLoop(DispatchAuto, taking(time.Minute))
			o.Concurrency = 300
			w := q.connect().run(t, o)
			if fetching {
				w.runLoop(t)
			}
			w.enqueue(500, 2)
			if !fetching {
				w.Notice(health.Snapshot{Counts: queue.Counts{Due: 500}, Head: make([]health.Waiting, 1)})
				pass(0)
			}
			assert.Equal(t, Tally{Started: 300, Direct: 300}, w.Tally())
		})
	}
}

func TestQuickJobsLeaveTheLoopAndSlowOnesComeBack(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		w := q.connect().work(t, withLoop(DispatchAuto, func(_ context.Context, job jobs.Job) error {
			time.Sleep(time.Duration(len(job.Payload)) * time.Millisecond)
			return nil
		}))
		w.runLoop(t)
		for _, stage := range []struct{ millis, direct int }{{2000, 0}, {2, 10 - runsToProve}, {2000, runsToProve}} {
			before := w.Tally()
			for range 10 {
				w.enqueue(1, stage.millis)
				pass(manyFor + time.Minute)
			}
			assert.Equal(t, Tally{Started: 10, Done: 10, Direct: stage.direct}, w.Tally().Since(before))
		}
	})
}

func TestTemporalDispatchSendsABacklogInBoundedFetches(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(6000, "mail", 2)
		o := withLoop(DispatchTemporal, succeed)
		o.Concurrency = 250
		w := q.connect().run(t, o)
		fetches := w.runLoop(t)
		pass(5 * time.Second)
		assert.Equal(t, Tally{Started: 6000, Done: 6000}, w.Tally())
		assert.Equal(t, largestFetch, fetches.peak())
	})
}

func TestABusyWorkerLeavesJobsToAFetchElsewhere(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		o := withLoop(DispatchAuto, taking(time.Hour))
		busy := q.connect().run(t, o)
		busy.enqueue(1, 2)
		pass(time.Second)
		other := q.connect().run(t, o)
		other.runLoop(t)
		for range 8 {
			pass(1130 * time.Millisecond)
			busy.enqueue(1, 2)
			pass(400 * time.Millisecond)
			other.enqueue(0, 0)
		}
		pass(time.Second)
		assert.Equal(t, Tally{Started: 1, Direct: 1}, busy.Tally())
		assert.Equal(t, Tally{Started: 8}, other.Tally())
	})
}

func TestAFetchThatEndsDuringItsClaimLosesNoJob(t *testing.T) {
	for replaced, direct := range map[bool]int{true: 0, false: 1} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(1, "mail", 2)
			q.claimTakes = 100 * time.Millisecond
			w := q.connect().run(t, withLoop(DispatchAuto, succeed))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var ended atomic.Bool
			go func() { ended.Store(w.Fetch(ctx) == nil) }()
			pass(50 * time.Millisecond)
			if replaced {
				w.runLoop(t)
			} else {
				cancel()
			}
			pass(time.Second)
			assert.True(t, ended.Load())
			assert.Equal(t, Tally{Started: 1, Done: 1, Direct: direct}, w.Tally())
		})
	}
}

func TestAFetchedJobThatIsCancelledNeverStarts(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		w := q.connect().run(t, withLoop(DispatchAuto, succeed))
		pass(2300 * time.Millisecond) // So that leases are renewed while the job waits.
		q.add(1, "mail", 2)
		ticket := w.Fetch(t.Context())[0].Ticket
		q.edit(func() { q.rows[0].state = cancelled })
		pass(800 * time.Millisecond)
		ending, err := w.Process(t.Context(), ticket)
		require.NoError(t, err)
		assert.Equal(t, Ending{Outcome: rules.Released}, ending)
		assert.Zero(t, w.Tally())
	})
}

func TestAStopGivesAFetchedJobTheWholeGrace(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 2)
		w := q.connect().run(t, withLoop(DispatchAuto, taking(testGrace-100*time.Millisecond)))
		w.Fetch(t.Context())
		w.stop()
		assert.Equal(t, 1, q.doneAtFirstAttempt())
		assert.Equal(t, w.Shared.memory, w.Shared.freeBytes)
	})
}

// pace lets a job start every 250 ms.
func (q *fakeQueue) pace() {
	var next time.Time
	q.room = func(request store.ClaimRequest) (room int) {
		if !time.Now().Before(next) {
			room = 1
			next = time.Now().Add(250 * time.Millisecond)
		}
		*request.Outlook = store.Outlook{Limited: true, NextStart: time.Until(next)}
		return room
	}
}

func TestASlowLoopDoesNotSlowARate(t *testing.T) {
	for _, turn := range []time.Duration{400 * time.Millisecond, 700 * time.Millisecond, time.Hour} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.add(40, "mail", 2)
			q.pace()
			o := withLoop(DispatchTemporal, taking(time.Minute))
			o.Concurrency = 40
			w := q.connect().run(t, o)
			go func() {
				for t.Context().Err() == nil {
					for _, job := range w.Fetch(t.Context()) {
						go func() { _, _ = w.Process(t.Context(), job.Ticket) }()
					}
					wait.Sleep(t.Context(), turn)
				}
			}()
			pass(39 * (250*time.Millisecond + rateFetchWait))
			assert.Equal(t, 40, w.Tally().Started, "with turns of %s", turn)
		})
	}
}

func TestJobsUnderARateGoThroughALoopThatKeepsUp(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.pace()
		o := withLoop(DispatchTemporal, succeed)
		looping := q.connect().run(t, o)
		looping.runLoop(t)
		other := q.connect().run(t, o)
		looping.enqueue(20, 2)
		other.enqueue(0, 0)
		pass(6 * time.Second)
		assert.Equal(t, Tally{Started: 20, Done: 20}, looping.Tally())
	})
}
