package engine

import (
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/health"
)

// A Tally counts attempts.
type Tally struct {
	Started int
	Done    int
	Failed  int
	Direct  int // Of those started, the ones that were not fetched for the loop.
}

// Since returns the attempts that an earlier tally lacks.
func (t Tally) Since(earlier Tally) Tally {
	return Tally{t.Started - earlier.Started, t.Done - earlier.Done, t.Failed - earlier.Failed, t.Direct - earlier.Direct}
}

// Tally counts the attempts since the engine was made.
func (e *Engine) Tally() Tally {
	e.runner.mu.Lock()
	defer e.runner.mu.Unlock()
	return e.runner.tally
}

// count remembers an attempt that was paid for. It needs the mutex.
func (r *runner) count(a *attempt, ending Ending, now time.Time) {
	switch {
	case ending.Outcome == rules.Released && ending.RetryIn > 0:
		r.endings.PutOff(a.Job.Kind, ending.RetryIn, now)
		return
	case ending.Outcome == rules.Done:
		r.tally.Done++
	case ending.Outcome == rules.Suspended: // A kind whose runs get as far as their waits is not failing.
		r.suspensions++
	case ending.Outcome.Failed():
		r.tally.Failed++
		if a.cutOff.Load() { // That says nothing of the handler, and the checks report the database.
			return
		}
	default:
		return
	}
	r.endings.Note(health.Ending{
		Kind: a.Job.Kind, JobID: a.Job.ID, Attempt: a.Job.Attempt, Number: a.number, FirstRefused: a.Setbacks.FirstRefused,
		Took: ending.Took, RetryIn: ending.RetryIn, Class: ending.Class,
	}, now)
}

func (r *runner) observe(ctx context.Context, a *attempt, ending Ending) {
	if ending.Outcome == rules.Later { // Its real outcome is counted.
		return
	}
	r.Observer.JobEnded(a.Job.Kind, string(ending.Outcome), ending.Took)
	if ending.Outcome.Failed() {
		// The error may quote the payload, so it is stored with the job and not logged.
		r.Logger.WarnContext(ctx, "job failed; `canaryq jobs show` has the error",
			"job", a.Job.ID, "kind", a.Job.Kind, "attempt", a.Job.Attempt, "outcome", ending.Outcome)
	}
}

// noteEnding takes in an attempt that ended in no slot.
func (r *runner) noteEnding(ctx context.Context, a *attempt, began time.Time, ending Ending) {
	r.observe(ctx, a, ending)
	if ending.Outcome == rules.Done {
		ending.Took = 0 // It says nothing of how long a slot may be taken.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	a.number = began.UnixNano()
	r.count(a, ending, time.Now())
}

func (r *runner) isFailing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.endings.Streaks(nil)) > 0
}

// report adds what the slots are doing, and returns the routes that have a job running.
func (r *runner) report(work *health.Work) map[*route]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	work.Slots = r.Concurrency
	work.Ended = r.tally.Done + r.tally.Failed + r.suspensions
	work.LastTimedOut = r.lastTimedOut
	now := time.Now()
	routes := map[*route]bool{}
	for _, a := range r.leases.own() {
		if a.isRunning() && a == a.leader() {
			work.Running = append(work.Running, health.Run{Kind: a.Job.Kind, Took: now.Sub(a.began)})
			routes[a.route] = true
		}
	}
	work.Attempts = r.endings.Attempts()
	work.Streaks = r.endings.Streaks(slices.Concat(work.Running, r.callbacks.awaited()))
	return routes
}
