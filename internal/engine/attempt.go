package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// An attempt is one run of a job, from its claim until its outcome is recorded.
type attempt struct {
	store.Claimed // Less the payload.
	table         store.Table
	route         string
	claimedAt     time.Time
	// payload is handed to the handler, so that it is garbage once that returns.
	payload    json.RawMessage
	extras     *jobs.Job // Likewise for its checkpoint and its parents' results.
	size       int       // Of all of those, or zero while that is unknown.
	ctx        jobContext
	said       said
	outcome    *store.Outcome // Nil for a success with no result, as most are: a worker holds thousands.
	probe      bool           // It is let through to a route that is not open.
	prefetched bool           // It was claimed with no slot kept for it.
	capped     bool           // It counts against its route's cap.
	// patience, unless zero, says that it was claimed for the loop, and how long it may wait for that.
	patience time.Duration
	ticket   *ticket
	// rescued marks the attempt of another worker, whose lease expired.
	rescued bool
	// recorded, if set, is called once its outcome has been written.
	recorded  func(context.Context)
	serverURL string

	// Guarded by the engine's mutex.
	began     time.Time // Zero while it waits for a slot, for memory, or to run alone.
	number    int64     // Its start in Unix nanoseconds, made unique.
	leaseEnds time.Time
	abandonAt time.Time // When its slot is taken back, should the handler not return.
	unwanted  bool      // It was interrupted before it began.
	ended     bool
}

func (e *Engine) newAttempt(table store.Table, job store.Claimed, claimedAt time.Time) *attempt {
	route := e.Routes.lookup(job.Job.Kind)
	job.Job.MaxAttempts = cmp.Or(job.Job.MaxAttempts, route.MaxAttempts, e.MaxAttempts)
	job.Timeout = cmp.Or(job.Timeout, route.Timeout, e.JobTimeout)
	a := &attempt{Claimed: job, table: table, route: e.Routes.keyOf(job.Job.Kind), claimedAt: claimedAt, leaseEnds: claimedAt.Add(e.Lease)}
	a.payload, a.Job.Payload = job.Job.Payload, nil
	a.ctx.attempt, a.serverURL = a, e.ServerURL
	return a
}

func (a *attempt) lease() store.Lease { return store.Lease{ID: a.Job.ID, Token: a.Token} }

func (a *attempt) isRunning() bool { return !a.began.IsZero() && !a.ended }

func (a *attempt) interrupt(cause error) {
	if a.began.IsZero() {
		a.unwanted = true
	}
	if !a.isRunning() || a.ctx.Err() != nil {
		return
	}
	a.ctx.interrupt(cause)
	if soon := time.Now().Add(cancelGrace); soon.Before(a.abandonAt) {
		a.abandonAt = soon
	}
}

func (a *attempt) unstarted() store.Outcome {
	return store.Outcome{Lease: a.lease(), Ending: store.Released, Delay: store.InPlace, Setbacks: a.Setbacks, NeverBegan: a.First}
}

// giveBack returns jobs that have not begun to their places in line.
func (e *Engine) giveBack(attempts ...*attempt) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, a := range attempts {
		e.queueOutcome(a, a.unstarted())
	}
}

// failUnstarted fails an attempt that cannot be given to its handler.
func (e *Engine) failUnstarted(a *attempt, err error) {
	decision := rules.Decide(rules.Attempt{Job: a.Job, Err: err})
	e.mu.Lock()
	e.tally.Started++
	e.tally.Direct++
	e.tally.Failed++
	e.noteEnding(a, decision, rules.Attempt{Err: err}, time.Now())
	e.queueOutcome(a, toRecord(a.lease(), decision))
	e.mu.Unlock()
	e.report(context.Background(), a, decision.Outcome, 0)
}

func (a *attempt) toWrite() store.Outcome {
	if a.outcome == nil {
		return store.Outcome{Lease: a.lease(), Ending: store.Done, Row: a.Row}
	}
	return *a.outcome
}

// queueOutcome needs the engine's mutex.
func (e *Engine) queueOutcome(a *attempt, outcome store.Outcome) {
	if e.caps.free(a) {
		e.Arrived.Notify()
	}
	if outcome.Ending != store.Done || outcome.Result.JSON != nil || outcome.Result.Note != "" {
		a.outcome = new(outcome)
	}
	a.ended, e.outcomes = true, append(e.outcomes, a)
	if !e.canBegin() {
		wake(e.outcomesAdded)
	}
}

var errGoexit = errors.New("the handler's goroutine exited without returning")

func (e *Engine) run(a *attempt) {
	job := a.Job
	job.Payload, a.payload = a.payload, nil
	if a.extras != nil {
		job.Checkpoint, job.After, a.extras = a.extras.Checkpoint, a.extras.After, nil
	}
	ctx, span := e.Observer.StartJob(&a.ctx, job, a.TraceParent)
	err := errGoexit
	defer func() {
		if outcome := e.end(ctx, a, job, err); outcome.Failed() {
			span.SetStatus(codes.Error, string(outcome))
			span.SetAttributes(attribute.String("error.type", string(outcome)))
		}
		span.End()
		a.ctx.release()
	}()
	err = rules.Call(ctx, e.Routes[a.route].Handler, job)
}

// end frees the attempt's slot and queues its outcome, unless that has been done.
func (e *Engine) end(ctx context.Context, a *attempt, job jobs.Job, err error) rules.Outcome {
	ended := rules.Attempt{Job: job, Err: err, Timeout: a.Timeout, Retry: e.Routes[a.route].Retry}
	if err != nil { // Asking makes the context, which a short job that succeeds is spared.
		ended.Interruption = context.Cause(&a.ctx)
	}
	decision, now := rules.Decide(ended), time.Now()
	var class string
	if decision.Outcome.Failed() {
		class = classOf(ended, decision)
	}

	e.mu.Lock()
	if a.ended {
		e.mu.Unlock()
		return ""
	}
	var setbacks store.Setbacks
	switch gate := e.gates[a.route]; {
	case decision.Refusal.Kind != rules.NotRefused:
		var free bool
		if setbacks, free = gate.refused(a, decision.Refusal, e.lastStart); free {
			decision = rules.Decision{Outcome: rules.Released, Delay: freeDelay(setbacks, decision.Refusal)}
		}
	case decision.Outcome == rules.Released || decision.Outcome == rules.Cancelled: // Nothing was learnt.
		setbacks = a.Setbacks
	case err == nil || decision.Outcome == rules.Later:
		gate.succeeded, gate.succeededBy = max(gate.succeeded, a.number), e.lastStart
		fallthrough
	default:
		gate.answered()
	}
	e.hangs.note(a.route, a.Job.ID, errors.Is(ended.Interruption, jobs.ErrTimedOut))
	e.noteEnding(a, decision, ended, now)
	e.tempo.longestRun = max(e.tempo.longestRun, now.Sub(a.began), time.Nanosecond)
	e.running--
	if decision.Outcome == rules.Done {
		e.tally.Done++
	} else if decision.Outcome.Failed() {
		e.tally.Failed++
	}
	outcome := toRecord(a.lease(), decision)
	switch decision.Outcome {
	case rules.Done:
		outcome = a.success()
	case rules.Later:
		outcome = e.handOver(a)
	}
	outcome.Setbacks = setbacks
	e.queueOutcome(a, outcome)
	e.Shared.adjust(-1, -a.size)
	if len(e.pending) == 0 {
		wake(e.roomMade)
	}
	e.beginNext() // This goroutine may not come back for more.
	e.mu.Unlock()

	ending := Ending{Outcome: decision.Outcome, Took: now.Sub(a.began), RetryIn: decision.Delay, Class: class}
	e.loop.noteEnding(a.ticket, ending)
	e.report(ctx, a, decision.Outcome, now.Sub(a.began))
	return decision.Outcome
}

func (e *Engine) report(ctx context.Context, a *attempt, outcome rules.Outcome, took time.Duration) {
	if outcome == rules.Later { // Its real outcome is counted.
		return
	}
	e.Observer.JobEnded(a.Job.Kind, string(outcome), took)
	if outcome.Failed() {
		// The error may quote the payload, so it is stored with the job and not logged.
		e.Logger.WarnContext(ctx, "job failed; `canaryq jobs show` has the error",
			"job", a.Job.ID, "kind", a.Job.Kind, "attempt", a.Job.Attempt, "outcome", outcome)
	}
}

// toRecord puts a decision in the store's terms. A cancelled job is written as
// released, which the store refuses because its lease is gone.
func toRecord(lease store.Lease, decision rules.Decision) store.Outcome {
	outcome := store.Outcome{Lease: lease, Delay: decision.Delay, Error: decision.Error}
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
