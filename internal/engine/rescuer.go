package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

var errLeaseExpired = errors.New("the lease expired: the worker died, froze or lost its database")

// rescue fails the attempts whose leases have expired, so that their jobs run
// again. A job that keeps killing its worker ends up dead.
func (e *Engine) rescue(ctx context.Context, table store.Table) error {
	expired, err := table.Expired(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, lease := range expired {
		if e.held[lease.Lease] != nil {
			continue
		}
		job := jobs.Job{ID: lease.ID, Attempt: lease.Attempt, MaxAttempts: cmp.Or(lease.MaxAttempts, e.MaxAttempts)}
		a := &attempt{Claimed: store.Claimed{Job: job, Token: lease.Token}, table: table, ended: true, rescued: true}
		a.outcome = a.toRecord(rules.Decide(rules.Attempt{Job: job, Err: jobs.RetryAfter(errLeaseExpired, 0)}))
		e.held[lease.Lease], e.outcomes = a, append(e.outcomes, a)
	}
	if len(e.outcomes) > 0 {
		wake(e.outcomesAdded)
	}
	return err
}
