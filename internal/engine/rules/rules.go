// Package rules says what becomes of a job when its handler has returned. The
// engine and package jobstest both follow it.
package rules

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime/debug"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

// DefaultMaxAttempts, with the default backoff, tries a job for about eight hours.
const DefaultMaxAttempts = 20

var defaultRetry = jobs.Backoff(time.Second, time.Hour)

// LongestDelay keeps a handler's wish within what a timestamp can hold.
const LongestDelay = 10 * 365 * 24 * time.Hour

// An Outcome is how an attempt ended, as metrics and logs name it.
type Outcome string

// The outcomes. Only the first three use up an attempt.
const (
	Done      Outcome = "done"
	Retry     Outcome = "retry"
	Dead      Outcome = "dead"
	Snoozed   Outcome = "snoozed"
	Suspended Outcome = "suspended"
	Released  Outcome = "released"
	Cancelled Outcome = "cancelled"
	// Later ends only the handler's part. The attempt goes on until its callback is told an outcome.
	Later Outcome = "later"
)

// Failed reports whether the attempt counts as a failure.
func (o Outcome) Failed() bool { return o == Retry || o == Dead }

// An Attempt is one finished run of a handler.
type Attempt struct {
	Job jobs.Job
	Err error // What the handler returned.
	// Interruption is the cause with which the handler's context ended, if it did.
	Interruption error
	Timeout      time.Duration
	Retry        jobs.RetryPolicy // Nil is the default.
}

// A Decision is what becomes of the job.
type Decision struct {
	Outcome Outcome
	Delay   time.Duration // Until it may run again.
	Error   string        // Stored with a failure.
	// Class names a failure for an alert, as "HTTP 500" does. An error's text may quote the payload, so none of it is used.
	Class string
	// Refusal, if there is one, may spare the job this failure: that depends on how other jobs fare.
	Refusal Refusal
}

// Call runs a handler, and turns a panic into an error.
func Call(ctx context.Context, handler jobs.Handler, job jobs.Job) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
	}()
	err = handler(ctx, job)
	if err != nil {
		// A nil pointer in an error panics in its methods. Here that fails only this job.
		_, _ = err.Error(), errors.Is(err, jobs.ErrPermanent)
	}
	return err
}

// Decide applies the rules to an attempt.
func Decide(a Attempt) (decision Decision) {
	if a.Err == nil {
		return Decision{Outcome: Done}
	}
	defer func() {
		if panicked := recover(); panicked != nil { // A retry policy is the user's code too.
			decision = failure(a.Job, nil, fmt.Errorf("panic: %v", panicked))
		}
		decision.Delay = min(max(decision.Delay, 0), LongestDelay)
	}()
	snooze, snoozed := errors.AsType[*jobs.SnoozeError](a.Err)
	switch {
	case errors.Is(a.Err, jobctx.ErrLater):
		return Decision{Outcome: Later}
	case errors.Is(a.Err, jobs.ErrSuspended), errors.Is(a.Interruption, jobs.ErrSuspended):
		return Decision{Outcome: Suspended}
	case snoozed:
		return Decision{Outcome: Snoozed, Delay: snooze.For}
	case errors.Is(a.Interruption, jobs.ErrCancelled):
		return Decision{Outcome: Cancelled}
	case errors.Is(a.Interruption, jobs.ErrShutdown), errors.Is(a.Interruption, jobs.ErrLeaseLost):
		return Decision{Outcome: Released}
	case errors.Is(a.Interruption, jobs.ErrTimedOut):
		decision = failure(a.Job, a.Retry, fmt.Errorf("timed out after %s: %w", a.Timeout, a.Err))
		decision.Class = "a timeout"
		// A call that was cut off may have got through, whatever the handler makes of it.
		if decision.Refusal.Kind == NotRefused || errors.Is(a.Err, context.DeadlineExceeded) || errors.Is(a.Err, jobs.ErrTimedOut) {
			decision.Refusal.Kind = TimedOut
		}
		return decision
	default:
		return failure(a.Job, a.Retry, a.Err)
	}
}

func failure(job jobs.Job, retry jobs.RetryPolicy, err error) Decision {
	decision := Decision{Outcome: Retry, Error: err.Error(), Class: classOf(err), Refusal: refusalOf(err)}
	after, asked := errors.AsType[*jobs.RetryAfterError](err)
	switch {
	case job.Attempt >= job.MaxAttempts || errors.Is(err, jobs.ErrPermanent):
		decision.Outcome = Dead
	case asked:
		decision.Delay = after.After
	case decision.Refusal.Wait > 0:
		decision.Delay = decision.Refusal.Wait
	case retry != nil:
		decision.Delay = retry(job)
	default:
		decision.Delay = defaultRetry(job)
	}
	return decision
}

func classOf(err error) string {
	var reply interface{ HTTPStatus() int }
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.As(err, &reply):
		return fmt.Sprintf("HTTP %d", reply.HTTPStatus())
	case exited:
		return exit.String()
	case strings.HasPrefix(err.Error(), "panic: "):
		return "a panic"
	case errors.Is(err, jobs.ErrPermanent):
		return "a permanent error"
	default:
		return "an error from the handler"
	}
}
