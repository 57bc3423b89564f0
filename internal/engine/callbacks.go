package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// receiptsEvery is how often receipts are read while any callback may be open.
const receiptsEvery = time.Second

// CallbackURL is made only for the handlers that ask.
func (a *attempt) CallbackURL() string {
	if a.serverURL == "" {
		return ""
	}
	return a.serverURL + jobctx.CallbackPath + jobctx.NewTicket(a.Job.Queue, a.Job.ID, a.Token).Encode()
}

// handOver is the outcome that leaves a job to its callback, for the rest of its time. It needs the engine's mutex.
func (e *Engine) handOver(a *attempt) store.Outcome {
	e.expectReceipts(a.ctx.deadline)
	return store.Outcome{Lease: a.lease(), Ending: store.Later, Delay: max(time.Until(a.ctx.deadline), 0)}
}

func (e *Engine) expectReceipts(until time.Time) {
	if until = until.Add(5 * receiptsEvery); until.After(e.receiptsUntil) {
		e.receiptsUntil = until
	}
}

var errNoCallback = errors.New("timed out: the handler answered Canaryq-Finish: later, and its callback was told no outcome in time")

// endsByCallback reports whether an expired lease is no sign of a crash.
func endsByCallback(lease store.Expired) bool {
	return lease.AwaitsCallback() || lease.Setbacks.Told.Under == lease.Token && lease.Token != 0
}

// afterCallback ends an attempt whose callback was told of a failure or a snooze,
// or nothing in time. It needs the engine's mutex.
func (e *Engine) afterCallback(a *attempt, lease store.Expired) store.Outcome {
	route, told := e.Routes.lookup(lease.Kind), lease.Setbacks.Told
	a.Job = jobs.Job{ID: lease.ID, Kind: lease.Kind, Attempt: lease.Attempt, MaxAttempts: cmp.Or(lease.MaxAttempts, route.MaxAttempts, e.MaxAttempts)}
	err, class := errors.New(told.Error), "an error sent to their callback"
	switch {
	case told.Under != lease.ClaimToken():
		err, class = errNoCallback, "a timeout, their callback never being called"
	case told.Error == "":
		err = jobs.Snooze(told.Snooze)
	case told.Permanent:
		err = jobs.Permanent(err)
	}
	decision := rules.Decide(rules.Attempt{Job: a.Job, Err: err, Retry: route.Retry})
	// Every worker finds the lease, and the one whose write takes counts it.
	a.recorded = func(ctx context.Context) {
		if decision.Outcome.Failed() {
			e.mu.Lock()
			e.tally.Failed++
			e.endings.Note(health.Ending{
				Kind: lease.Kind, JobID: lease.ID, Attempt: lease.Attempt, Number: lease.StartedAt.UnixNano(), Took: time.Since(lease.StartedAt),
				Class: class, RetryIn: decision.Delay,
			}, time.Now())
			e.expectReceipts(time.Now().Add(cmp.Or(route.Timeout, e.JobTimeout)))
			e.mu.Unlock()
		}
		e.report(ctx, a, decision.Outcome, max(time.Since(lease.StartedAt), 0))
		e.Arrived.Notify()
	}
	return toRecord(lease.Lease, decision)
}

// followCallbacks gathers the evidence that a kind which finishes later is not failing.
func (e *Engine) followCallbacks(ctx context.Context) {
	e.mu.Lock()
	expected := time.Now().Before(e.receiptsUntil)
	failing := expected && len(e.endings.Streaks(nil)) > 0
	if !failing {
		e.awaiting = nil
	}
	e.mu.Unlock()
	if !expected {
		return
	}
	table, admitted := e.Source.Table()
	callbacks, ok := table.(store.CallbackTable)
	if !admitted || !ok {
		return
	}
	e.countReceipts(ctx, callbacks.Callbacks())
	if !failing {
		return
	}
	// Where failures are quick and successes slow, the jobs that still wait may be the successes.
	awaiting, err := callbacks.Callbacks().Awaiting(ctx)
	store.WarnOfRefusal(e.Logger, "cannot list the jobs that wait for their callbacks", err)
	if err == nil {
		e.mu.Lock()
		e.awaiting = awaiting
		e.mu.Unlock()
	}
}

// countReceipts counts the jobs that callbacks have made done as this worker's own successes.
func (e *Engine) countReceipts(ctx context.Context, callbacks store.Callbacks) {
	receipts, err := callbacks.TakeReceipts(ctx)
	store.WarnOfRefusal(e.Logger, "cannot count the jobs that callbacks have finished", err)
	for _, receipt := range receipts {
		e.mu.Lock()
		e.tally.Done++
		e.endings.Note(health.Ending{Kind: receipt.Kind, Number: receipt.StartedAt.UnixNano()}, time.Now())
		e.expectReceipts(time.Now().Add(e.JobTimeout)) // After a restart, more may be open.
		e.mu.Unlock()
		e.Observer.JobEnded(receipt.Kind, string(rules.Done), receipt.Took)
	}
	if len(receipts) > 0 {
		e.Progressed.Notify()
	}
}
