package engine

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestAnIdleEngineAsksNothingAndClaimsAtOnceWhenWoken(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		w := q.connect().run(t, options(succeed))
		pass(time.Minute)
		q.add(1, "mail", 2)
		pass(time.Minute)
		q.edit(func() { assert.Len(t, q.claims, 1) })
		w.Arrived.Notify()
		pass(0)
		assert.Equal(t, 1, q.in(done))
		assert.WithinDuration(t, time.Now(), w.Work().ShortClaim, 0)
	})
}

func TestNothingIsClaimedUnlessAdmittedAndNotHeld(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 2)
		c := &connection{fakeQueue: q, refused: true}
		c.work(t, options(succeed))
		pass(5 * time.Second)
		q.edit(func() { assert.Zero(t, q.prunes); c.refused, c.onHold = false, true })
		pass(5 * time.Second)
		q.edit(func() { assert.Empty(t, q.claims); c.onHold = false })
		pass(time.Second)
		assert.Equal(t, 1, q.in(done))
	})
}

func TestOnlyHandledKindsAreClaimedAndEverySlotIsUsed(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(3, "fax", 2)
		q.add(20, "mail", 2)
		o := options(nil)
		o.Concurrency, o.Routes = 7, Routes{"mail": {Handler: taking(time.Second)}}
		q.connect().run(t, o)
		for _, want := range [][2]int{{0, 7}, {7, 7}, {14, 6}, {20, 0}} {
			pass(time.Millisecond)
			assert.Equal(t, want, [2]int{q.in(done), q.in(running)})
			pass(time.Second)
		}
	})
}

func TestOutcomesGatherDuringASlowWriteAndHoldBackStarts(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1000, "mail", 2)
		q.writeTakes = time.Second
		w := q.connect().run(t, options(succeed))
		pass(time.Second / 2)
		assert.Equal(t, 200, w.Tally().Started)
		pass(20 * time.Second)
		assert.Equal(t, 1000, q.doneAtFirstAttempt())
		q.edit(func() { assert.GreaterOrEqual(t, slices.Max(q.batches), 100) })
	})
}

func TestARefusedOutcomeIsKeptWithItsLeaseAndRetried(t *testing.T) {
	for alone, doneMeanwhile := range map[bool]int{true: 1, false: 0} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			q.refuseWrite = func(id string) store.WriteResult {
				if id != "1" {
					return store.WriteResult{}
				}
				return store.WriteResult{Failure: &health.Failure{Cause: queue.WritesLost}, Alone: alone}
			}
			q.add(1, "mail", 2)
			w, began := q.connect().work(t, options(succeed)), time.Now()
			pass(time.Second)
			q.add(1, "mail", 2)
			pass(3 * testLease)
			assert.Equal(t, doneMeanwhile, q.in(done), "claims stop unless the fault is one row's")
			require.Len(t, w.Work().Unwritten, 1)
			assert.WithinDuration(t, began, w.Work().WriteFailure.Since, 0)

			q.edit(func() { q.refuseWrite = nil })
			pass(2 * time.Second)
			assert.Equal(t, 2, q.doneAtFirstAttempt())
			assert.Equal(t, Tally{Started: 2, Done: 2, Direct: 2}, w.Tally())
			assert.Nil(t, w.Work().WriteFailure)
		})
	}
}

func TestAFailedClaimIsReportedAndTriedAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 2)
		q.refuseClaim = func(int) error { return &pgconn.PgError{Code: "42501"} }
		w, began := q.connect().run(t, options(succeed)), time.Now()
		pass(time.Minute)
		require.NotNil(t, w.Work().ClaimFailure)
		assert.WithinDuration(t, began, w.Work().ClaimFailure.Since, 0)
		q.edit(func() { q.refuseClaim = nil })
		pass(time.Second)
		assert.Equal(t, 1, q.in(done))
		assert.Nil(t, w.Work().ClaimFailure)
	})
}

// A claim that was lost in a blip fails long after it, and must not seem to have failed all that time.
func TestAFailedClaimIsDatedFromItsEnd(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.claimTakes = store.ReplyTimeout
		q.refuseClaim = func(int) error { return errCut }
		w := q.connect().run(t, options(succeed))
		pass(store.ReplyTimeout)
		require.NotNil(t, w.Work().ClaimFailure)
		assert.WithinDuration(t, time.Now(), w.Work().ClaimFailure.Since, 0)
	})
}

func TestALeaseIsRenewedUntilItIsTakenAway(t *testing.T) {
	for want, takeAway := range map[error][]func(*connection){
		jobs.ErrCancelled: {func(c *connection) { c.rows[0].state = cancelled }},
		jobs.ErrLeaseLost: {func(c *connection) { c.rows[0].token++ }, func(c *connection) { c.cut = true }},
	} {
		for _, strike := range takeAway {
			inBubble(t, func(t *testing.T, q *fakeQueue) {
				q.add(1, "mail", 2)
				causes := make(chan error, 1)
				w := q.connect().run(t, options(func(ctx context.Context, _ jobs.Job) error {
					<-ctx.Done()
					causes <- context.Cause(ctx)
					return ctx.Err()
				}))
				pass(10 * testLease)
				assert.Empty(t, causes)
				assert.Zero(t, q.count((*row).hasExpired))
				q.edit(func() { strike(w.conn) })
				pass(testLease + time.Second)
				require.Len(t, causes, 1)
				assert.Equal(t, want, <-causes)
				assert.Equal(t, Tally{Started: 1, Direct: 1}, w.Tally())
			})
		}
	}
}

func TestATimeoutFailsTheAttemptAndADeafHandlerLosesItsSlot(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		o := options(taking(time.Hour))
		o.Routes["deaf"] = Route{Handler: func(context.Context, jobs.Job) error { <-t.Context().Done(); return nil }}
		o.Routes["mail"] = Route{Handler: succeed}
		o.Concurrency, o.MaxAttempts, o.JobTimeout = 1, 1, 10*time.Second
		for _, kind := range []string{"slow", "deaf", "mail"} {
			q.add(1, kind, 2)
		}
		w := q.connect().run(t, o)
		pass(2*o.JobTimeout + cancelGrace)
		assert.Contains(t, q.row(1).lastError, "timed out after 10s")
		assert.Equal(t, ready, q.row(3).state)
		pass(time.Second)
		assert.Contains(t, q.row(2).lastError, "did not return")
		assert.Equal(t, Tally{Started: 3, Done: 1, Failed: 2, Direct: 3}, w.Tally())
	})
}

func TestARetryIsPromotedWhenDueAndTheTallyCountsEachAttempt(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.add(1, "mail", 2)
		w := q.connect().work(t, options(func(_ context.Context, job jobs.Job) error {
			if job.Attempt == 1 {
				return jobs.RetryAfter(errors.New("no"), time.Minute)
			}
			return nil
		}))
		pass(59 * time.Second)
		earlier := w.Tally()
		assert.Equal(t, Tally{Started: 1, Failed: 1, Direct: 1}, earlier)
		pass(2 * time.Second)
		assert.Equal(t, Tally{Started: 1, Done: 1, Direct: 1}, w.Tally().Since(earlier))
	})
}

func TestEachMinuteHasOneWholePassOfPruning(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		q.connect().run(t, options(succeed))
		pass(150 * time.Second)
		q.edit(func() { assert.Equal(t, 9, q.prunes) })
	})
}

func TestShutdownFinishesWhatItCanAndReleasesTheRest(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		o := options(taking(time.Hour))
		o.Concurrency, o.Routes["brief"] = 2, Route{Handler: taking(testGrace - time.Second)}
		q.add(1, "long", 2)
		q.add(2, "brief", 2)
		w, began := q.connect().run(t, o), time.Now()
		pass(0)
		w.stop()
		assert.Equal(t, testGrace, time.Since(began))
		assert.Equal(t, done, q.row(2).state)
		assert.Equal(t, 2, q.count(func(r *row) bool { return r.state == ready && r.attempts == 0 }))
	})
}

func TestAGreatManySlotsAreAllFilledBySeveralClaims(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		const slots = 5000
		q.add(slots+1, "mail", 2)
		o := options(taking(time.Second))
		o.Concurrency = slots
		q.connect().run(t, o)
		for _, want := range [][2]int{{0, slots}, {slots, 1}, {slots + 1, 0}} {
			pass(time.Millisecond)
			assert.Equal(t, want, [2]int{q.in(done), q.in(running)})
			pass(time.Second)
		}
	})
}

func TestAHandlersContextKeepsItsValuesAndHasNoMarkOfTheEngine(t *testing.T) {
	inBubble(t, func(t *testing.T, q *fakeQueue) {
		type key struct{}
		var got context.Context
		o := options(func(ctx context.Context, _ jobs.Job) error { got = ctx; return nil })
		o.Source = source{q.connect()}
		q.add(1, "mail", 2)
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, "acme"), time.Second)
		defer cancel()
		New(o).Run(ctx, 0)
		assert.Equal(t, "acme", got.Value(key{}))
		assert.Equal(t, context.Canceled, context.Cause(got), "it ended with its job")
		assert.Equal(t, context.WithoutCancel(ctx), got.(*jobContext).values, "nothing like store.Urgent was added")
	})
}
