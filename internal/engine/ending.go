package engine

import (
	"context"
	"errors"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// An Ending is how an attempt ended.
type Ending struct {
	Outcome       rules.Outcome
	Took, RetryIn time.Duration
	// Class names a failure or a refusal, as "HTTP 500" does. It is never an error's text.
	Class string
}

// end frees the attempt's slot and queues its outcome, or returns nothing if that has been done.
func (r *runner) end(ctx context.Context, a *attempt, job jobs.Job, err error) rules.Outcome {
	ended := rules.Attempt{Job: job, Err: err, Timeout: a.Timeout, Retry: a.route.Retry}
	if err != nil { // Asking makes the context, which a short job that succeeds is spared.
		ended.Interruption = context.Cause(&a.ctx)
	}
	if err != nil && ended.Interruption == nil && a.batch != nil { // Another job's timeout may be the shorter.
		ended.Interruption = context.Cause(&a.batch.ctx)
	}
	decision := rules.Decide(ended)
	now := time.Now()

	r.mu.Lock()
	if a.ended {
		r.mu.Unlock()
		return ""
	}
	if decision.Refusal.Kind != rules.NotRefused && r.freezes.justEnded(now) {
		decision = rules.Decision{Outcome: rules.Released}
	}
	decision, setbacks := r.pacer.judge(a, decision)
	inPlace := a.batch != nil && r.split(a, ended, &decision, &setbacks)
	outcome := r.outcomeOf(a, decision)
	outcome.Setbacks = setbacks
	if inPlace {
		outcome.Delay = store.InPlace
	}
	turnedAway := decision.Refusal.Kind != rules.NotRefused && !decision.Refusal.Kind.GotThrough() && !a.begun.Load()
	outcome.NeverBegan = a.First && turnedAway && decision.Outcome == rules.Released
	ending := Ending{Outcome: decision.Outcome, Took: now.Sub(a.began), RetryIn: decision.Delay, Class: decision.Class}
	if decision.Outcome == rules.Released {
		outcome.Why = whyReleased(ended.Interruption, turnedAway)
	}
	counted := ending
	if decision.Refusal.Kind == rules.Unanswered { // A restart cuts off long jobs too, so their next tries may yet succeed.
		counted.Took = 0
	}
	// Only the write shows whether a reply of success came after a suspension, and means nothing.
	unsure := decision.Outcome == rules.Done && a.hasCallback.Load()
	if unsure {
		a.settled = func(ctx context.Context, status store.LeaseStatus) { r.endSuccess(ctx, a, ending, status) }
	} else {
		r.count(a, counted, now)
	}
	r.lastTimedOut = decision.Refusal.Kind == rules.TimedOut
	r.prefetch.longestRun = max(r.prefetch.longestRun, ending.Took, time.Nanosecond)
	if a.batch == nil {
		r.freeSlot()
	} else {
		r.leaveBatch(a.batch)
	}
	r.Shared.adjust(-a.size)
	r.queueOutcome(a, outcome)
	if len(r.pending) == 0 {
		r.roomMade.Ring()
	}
	r.mu.Unlock()

	if !unsure {
		r.loop.noteEnding(a.ticket, ending)
		r.observe(ctx, a, ending)
	}
	return ending.Outcome
}

func (r *runner) endSuccess(ctx context.Context, a *attempt, ending Ending, status store.LeaseStatus) {
	if status == store.Resting {
		ending.Outcome = rules.Suspended
	}
	r.mu.Lock()
	r.count(a, ending, time.Now())
	r.mu.Unlock()
	r.loop.noteEnding(a.ticket, ending)
	r.observe(ctx, a, ending)
}

func whyReleased(interruption error, turnedAway bool) string {
	switch {
	case errors.Is(interruption, jobs.ErrShutdown):
		return "shutdown"
	case errors.Is(interruption, jobs.ErrLeaseLost):
		return "crashed"
	case turnedAway:
		return "refused"
	default:
		return "released"
	}
}

func (r *runner) outcomeOf(a *attempt, decision rules.Decision) store.Outcome {
	switch decision.Outcome {
	case rules.Done:
		return a.success()
	case rules.Later: // The job is left to its callback, for the rest of its time.
		left := max(time.Until(a.ctx.deadline), 0)
		r.callbacks.expect(left)
		return store.Outcome{Lease: a.Lease(), Ending: store.Later, Delay: left}
	default:
		return toRecord(a.Lease(), decision)
	}
}

// freezes notices when the whole process has stood still, as in a paused virtual machine.
// Timeouts that passed meanwhile, of jobs or of their connections, say nothing of the handler.
type freezes struct{ awakeAt, thawedAt time.Time }

const shortestFreeze, thawTakes = 2 * time.Second, time.Second

// justEnded must be called much more often than shortestFreeze.
func (f *freezes) justEnded(now time.Time) bool {
	if !f.awakeAt.IsZero() && now.Sub(f.awakeAt) > shortestFreeze {
		f.thawedAt = now
	}
	f.awakeAt = now
	return now.Sub(f.thawedAt) < thawTakes
}
