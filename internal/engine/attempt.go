package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// An attempt is one run of a job, from its claim until its outcome is recorded.
type attempt struct {
	store.Claimed
	table   store.Table
	route   string
	began   time.Time
	ctx     jobContext
	outcome store.Outcome
	// recovered marks the attempt of another worker, whose lease expired.
	recovered bool

	// Guarded by the engine's mutex.
	leaseEnds time.Time
	abandonAt time.Time // When its slot is taken back, should the handler not return.
	ended     bool
}

func (e *Engine) newAttempt(table store.Table, job store.Claimed, claimedAt, now time.Time) *attempt {
	job.Job.MaxAttempts = cmp.Or(job.Job.MaxAttempts, e.MaxAttempts)
	job.Timeout = cmp.Or(job.Timeout, e.JobTimeout)
	a := &attempt{Claimed: job, table: table, route: e.Routes.keyOf(job.Job.Kind), began: now, leaseEnds: claimedAt.Add(e.Lease)}
	a.ctx.deadline = a.began.Add(job.Timeout)
	a.abandonAt = a.ctx.deadline.Add(cancelGrace)
	return a
}

func (a *attempt) interrupt(cause error) {
	if a.ended || a.ctx.Err() != nil {
		return
	}
	a.ctx.interrupt(cause)
	if soon := time.Now().Add(cancelGrace); soon.Before(a.abandonAt) {
		a.abandonAt = soon
	}
}

var errGoexit = errors.New("the handler's goroutine exited without returning")

func (e *Engine) run(a *attempt) {
	ctx, span := e.Observer.StartJob(&a.ctx, a.Job, a.TraceParent)
	err := errGoexit
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
		if result := e.end(ctx, a, err); result == resultRetry || result == resultDead {
			span.SetStatus(codes.Error, string(result))
		}
		span.End()
		a.ctx.release()
	}()
	returned := e.Routes[a.route].Handler(ctx, a.Job)
	if returned != nil { // A nil pointer in an error panics in its methods: here, where that fails only this job.
		_, _ = returned.Error(), errors.Is(returned, errGoexit)
	}
	err = returned
}

// A result is how an attempt ended, as metrics and logs name it.
type result string

const (
	resultDone      result = "done"
	resultRetry     result = "retry"
	resultDead      result = "dead"
	resultSnoozed   result = "snoozed"
	resultReleased  result = "released"
	resultCancelled result = "cancelled"
)

// end frees the attempt's slot and queues its outcome, unless that has been done.
func (e *Engine) end(ctx context.Context, a *attempt, err error) result {
	outcome, result := e.decide(a, err)
	unavailable, _ := errors.AsType[*jobs.UnavailableError](err)
	asked, _ := errors.AsType[*jobs.RetryAfterError](err)
	timedOut := err != nil && errors.Is(context.Cause(&a.ctx), jobs.ErrTimedOut)

	e.mu.Lock()
	if a.ended {
		e.mu.Unlock()
		return ""
	}
	if e.outages.note(a.route, a.Job.ID, unavailable) {
		outcome, result = store.Outcome{Lease: a.Lease(), Ending: store.Released, Delay: firstProbe}, resultReleased
		if asked != nil {
			outcome.Delay = min(max(asked.After, firstProbe), longestDelay)
		}
	}
	e.hangs.note(a.route, a.Job.ID, timedOut)
	a.ended, a.outcome = true, outcome
	e.running--
	switch result {
	case resultDone:
		e.tally.Done++
	case resultRetry, resultDead:
		e.tally.Failed++
	default:
	}
	e.outcomes = append(e.outcomes, a)
	if !e.starting {
		wake(e.outcomesAdded)
	}
	e.mu.Unlock()
	wake(e.roomMade)

	e.Observer.JobEnded(a.Job.Kind, string(result), time.Since(a.began))
	if result == resultRetry || result == resultDead {
		// The error may quote the payload, so it is stored with the job and not logged.
		e.Logger.WarnContext(ctx, "job failed; `canaryq jobs show` has the error",
			"job", a.Job.ID, "kind", a.Job.Kind, "attempt", a.Job.Attempt, "outcome", result)
	}
	return result
}

// longestDelay keeps a handler's wish within what a timestamp can renewal.
const longestDelay = 10 * 365 * 24 * time.Hour

// decide turns what a handler returned into what is recorded.
func (e *Engine) decide(a *attempt, err error) (outcome store.Outcome, how result) {
	outcome.Lease, outcome.Row = a.Lease(), a.Row
	if err == nil {
		return outcome, resultDone
	}
	// A retry policy is the user's code too.
	defer func() {
		if panicked := recover(); panicked != nil {
			outcome, how = failure(a.Lease(), a.Job, nil, fmt.Errorf("panic: %v", panicked)), resultRetry
		}
		outcome.Delay = min(max(outcome.Delay, 0), longestDelay)
	}()
	outcome.Ending = store.Released
	if snooze, ok := errors.AsType[*jobs.SnoozeError](err); ok {
		outcome.Delay = snooze.For
		return outcome, resultSnoozed
	}
	switch interruption := context.Cause(&a.ctx); {
	case errors.Is(interruption, jobs.ErrCancelled):
		return outcome, resultCancelled // Fencing refuses the write.
	case errors.Is(interruption, jobs.ErrShutdown), errors.Is(interruption, jobs.ErrLeaseLost):
		return outcome, resultReleased
	case errors.Is(interruption, jobs.ErrTimedOut):
		err = fmt.Errorf("timed out after %s: %w", a.Timeout, err)
	}
	if outcome = failure(a.Lease(), a.Job, e.Routes[a.route].Retry, err); outcome.Ending == store.Dead {
		return outcome, resultDead
	}
	return outcome, resultRetry
}

func failure(lease store.Lease, job jobs.Job, retry jobs.RetryPolicy, err error) store.Outcome {
	outcome := store.Outcome{Lease: lease, Ending: store.Retry, Error: err.Error()}
	after, asked := errors.AsType[*jobs.RetryAfterError](err)
	switch {
	case job.Attempt >= job.MaxAttempts || errors.Is(err, jobs.ErrPermanent):
		outcome.Ending = store.Dead
	case asked:
		outcome.Delay = after.After
	case retry != nil:
		outcome.Delay = retry(job)
	default:
		outcome.Delay = defaultRetry(job)
	}
	return outcome
}
