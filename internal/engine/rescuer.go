package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

var errLeaseExpired = errors.New("the lease expired with no other job running: the worker died, froze or lost its database")

// rescue ends the attempts whose leases have expired, so that their jobs run again.
func (e *Engine) rescue(ctx context.Context, table store.Table) error {
	expired, err := table.Expired(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	var rescued int
	for _, lease := range expired {
		if e.held[lease.Lease] == nil {
			a := &attempt{Claimed: store.Claimed{Job: jobs.Job{ID: lease.ID}, Token: lease.Token}, table: table, rescued: true}
			e.held[a.lease()] = a
			if endsByCallback(lease) {
				e.queueOutcome(a, e.afterCallback(a, lease).AsRescue())
				continue
			}
			e.queueOutcome(a, e.afterCrash(lease).AsRescue())
			rescued++
		}
	}
	if rescued > 0 {
		e.Logger.WarnContext(ctx, "took back jobs whose worker died, froze or lost its database", "jobs", rescued)
	}
	return err
}

// afterCrash charges only a job that had its worker to itself. That one also
// pays for the crashes that it was in before, which were evidently its own.
func (e *Engine) afterCrash(lease store.Expired) store.Outcome {
	s := lease.Setbacks
	if s.AloneUnder == 0 || s.AloneUnder != lease.Token {
		if !s.Killer {
			s.Crashes = min(s.Crashes+1, crashesTogether)
		}
		return store.Outcome{Lease: lease.Lease, Ending: store.Released, Delay: store.InPlace, Setbacks: s}
	}
	most := cmp.Or(lease.MaxAttempts, e.Routes.lookup(lease.Kind).MaxAttempts, e.MaxAttempts)
	charge := max(min(s.Crashes, most-lease.Attempt), 0)
	job := jobs.Job{ID: lease.ID, Attempt: lease.Attempt + charge, MaxAttempts: most}
	outcome := toRecord(lease.Lease, rules.Decide(rules.Attempt{Job: job, Err: jobs.RetryAfter(errLeaseExpired, 0)}))
	outcome.Charge, outcome.Setbacks = charge, store.Setbacks{Killer: true}
	return outcome
}
