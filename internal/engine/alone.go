package engine

import (
	"context"
	"slices"

	"github.com/canaryq/canaryq/internal/xslices"
)

// crashesTogether is how many crashes a job may be in before it is tried alone.
// Most crashes are no job's doing, and running jobs alone is slow.
const crashesTogether = 3

// runsAlone reports whether a job must have the process to itself, so that a
// crash would be known to be its own. crashed is how many of its claim were in one.
func runsAlone(a *attempt, crashed int) bool {
	s := &a.Setbacks
	if s.Crashes == 0 || s.Killer {
		return s.Killer
	}
	wouldBeLast := a.Job.Attempt+s.Crashes >= a.Job.MaxAttempts
	return s.Crashes >= crashesTogether || wouldBeLast && (s.Crashes > 1 || crashed == 1)
}

// runAlone runs each job directly, with nothing else running in the process. Known
// killers go last, so that the others need not wait out another crash.
func (c *claimer) runAlone(ctx context.Context, suspects []*attempt) (err error) {
	c.round.patience = nil
	suspects = slices.Concat(
		xslices.Filter(suspects, func(a *attempt) bool { return !a.Setbacks.Killer }),
		xslices.Filter(suspects, func(a *attempt) bool { return a.Setbacks.Killer }))
	c.Logger.WarnContext(ctx, "jobs that were running when a worker died now run one at a time, with no other beside them",
		"jobs", len(suspects))
	c.Shared.whole(ctx, func() {
		for ; len(suspects) > 0 && err == nil && ctx.Err() == nil && !c.Source.Held(); suspects = suspects[1:] {
			err = c.runOneAlone(ctx, suspects[0])
		}
	})
	c.runner.giveBack(suspects...)
	return err
}

func (c *claimer) runOneAlone(ctx context.Context, a *attempt) error {
	marked, err := a.table.MarkAlone(ctx, a.Lease())
	if !marked {
		c.runner.giveBack(a)
		return err
	}
	err = c.loadAndStart(ctx, []*attempt{a})
	c.Shared.awaitIdle(ctx)

	// Until its outcome is recorded, the next job's crash would be laid on this one too.
	ctx, cancel := context.WithTimeout(ctx, c.Lease)
	defer cancel()
	await(ctx, &c.recorder.recorded, func() bool { return !c.leases.has(a.Lease()) })
	return err
}
