package engine

import (
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// crashesTogether is how many crashes a job may be in before it is tried alone.
// Most crashes are no job's doing, and running jobs alone is slow.
const crashesTogether = 3

// runsAlone reports whether a job must have the process to itself, so that a
// crash would be known to be its own. crashed is how many of its claim were in one.
func runsAlone(job store.Claimed, crashed int) bool {
	s := job.Setbacks
	if s.Crashes == 0 || s.Killer {
		return s.Killer
	}
	wouldBeLast := job.Job.Attempt+s.Crashes >= job.Job.MaxAttempts
	return s.Crashes >= crashesTogether || wouldBeLast && (s.Crashes > 1 || crashed == 1)
}

// tryApart runs each job with nothing else running in the process. Known
// killers go last, so that the others need not wait out another crash.
func (e *Engine) tryApart(ctx context.Context, suspects []*attempt) (err error) {
	isKiller := func(a *attempt) bool { return a.Setbacks.Killer }
	others := slices.DeleteFunc(slices.Clone(suspects), isKiller)
	suspects = slices.Concat(others, slices.DeleteFunc(suspects, func(a *attempt) bool { return !isKiller(a) }))

	e.Logger.WarnContext(ctx, "jobs that were running when a worker died now run one at a time, with no other beside them", "jobs", len(suspects))
	e.Shared.whole(ctx, func() {
		for ; len(suspects) > 0 && err == nil && ctx.Err() == nil && !e.Source.Held(); suspects = suspects[1:] {
			err = e.tryAlone(ctx, suspects[0])
		}
	})
	e.giveBack(suspects...)
	return err
}

func (e *Engine) tryAlone(ctx context.Context, a *attempt) error {
	if marked, err := a.table.MarkAlone(ctx, a.lease()); !marked {
		e.giveBack(a)
		return err
	}
	err := e.loadAndStart(ctx, []*attempt{a})

	// Until its outcome is recorded, the next job's crash would be laid on this one too.
	var endedAt time.Time
	for {
		progressed := e.Progressed.Next()
		e.mu.Lock()
		recorded := e.held[a.lease()] == nil
		if a.ended && endedAt.IsZero() {
			endedAt = time.Now()
		}
		e.mu.Unlock()
		if recorded || !endedAt.IsZero() && time.Since(endedAt) > e.Lease || !wait.For(ctx, progressed, e.Lease) {
			return err
		}
	}
}
