package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/canaryq/canaryq/internal/engine/rules"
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
	// rescued marks the attempt of another worker, whose lease expired.
	rescued bool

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
		if outcome := e.end(ctx, a, err); outcome.Failed() {
			span.SetStatus(codes.Error, string(outcome))
		}
		span.End()
		a.ctx.release()
	}()
	err = rules.Call(ctx, e.Routes[a.route].Handler, a.Job)
}

// end frees the attempt's slot and queues its outcome, unless that has been done.
func (e *Engine) end(ctx context.Context, a *attempt, err error) rules.Outcome {
	ended := rules.Attempt{Job: a.Job, Err: err, Timeout: a.Timeout, Retry: e.Routes[a.route].Retry}
	if err != nil { // Asking makes the context, which a short job that succeeds is spared.
		ended.Interruption = context.Cause(&a.ctx)
	}
	decision := rules.Decide(ended)

	e.mu.Lock()
	if a.ended {
		e.mu.Unlock()
		return ""
	}
	if e.outages.note(a.route, a.Job.ID, err) {
		decision = rules.Decision{Outcome: rules.Released, Delay: firstProbe}
		if asked, ok := errors.AsType[*jobs.RetryAfterError](err); ok {
			decision.Delay = min(max(asked.After, firstProbe), rules.LongestDelay)
		}
	}
	e.hangs.note(a.route, a.Job.ID, errors.Is(ended.Interruption, jobs.ErrTimedOut))
	a.ended, a.outcome = true, a.toRecord(decision)
	e.running--
	if decision.Outcome == rules.Done {
		e.tally.Done++
	} else if decision.Outcome.Failed() {
		e.tally.Failed++
	}
	e.outcomes = append(e.outcomes, a)
	if !e.starting {
		wake(e.outcomesAdded)
	}
	e.mu.Unlock()
	wake(e.roomMade)

	e.Observer.JobEnded(a.Job.Kind, string(decision.Outcome), time.Since(a.began))
	if decision.Outcome.Failed() {
		// The error may quote the payload, so it is stored with the job and not logged.
		e.Logger.WarnContext(ctx, "job failed; `canaryq jobs show` has the error",
			"job", a.Job.ID, "kind", a.Job.Kind, "attempt", a.Job.Attempt, "outcome", decision.Outcome)
	}
	return decision.Outcome
}

// toRecord puts a decision in the store's terms. A cancelled job is written as
// released, which the store refuses because its lease is gone.
func (a *attempt) toRecord(decision rules.Decision) store.Outcome {
	outcome := store.Outcome{Lease: a.Lease(), Row: a.Row, Delay: decision.Delay, Error: decision.Error}
	switch decision.Outcome {
	case rules.Done:
		outcome.Ending = store.Done
	case rules.Retry:
		outcome.Ending = store.Retry
	case rules.Dead:
		outcome.Ending = store.Dead
	default:
		outcome.Ending = store.Released
	}
	return outcome
}
