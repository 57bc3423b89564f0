package engine

import (
	"cmp"
	"context"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// rescue ends the attempts whose leases have expired, so that their jobs run again.
func (l *leases) rescue(ctx context.Context, table store.Table) error {
	expired, err := table.Expired(ctx)
	var attempts []*attempt
	var rescued int
	for _, lease := range expired {
		if l.has(lease.Lease) {
			continue
		}
		handling := cmp.Or(l.routeOf(lease.Kind), &route{}) // Any worker rescues any kind.
		most := cmp.Or(lease.MaxAttempts, handling.MaxAttempts, l.MaxAttempts)
		job := jobs.Job{ID: lease.ID, Kind: lease.Kind, Attempt: lease.Attempt, MaxAttempts: most}
		a := &attempt{Claimed: store.Claimed{Job: job, Token: lease.Token}, table: table, route: handling}
		if endsByCallback(lease) {
			a.outcome = new(l.callbacks.end(a, lease))
		} else {
			a.outcome = new(afterCrash(job, lease))
			rescued++
		}
		a.outcome.Rescue = true
		attempts = append(attempts, a)
	}
	l.add(attempts...)
	l.recorder.add(attempts...)
	if rescued > 0 {
		l.Logger.WarnContext(ctx, "took back jobs whose worker died, froze or lost its database", "jobs", rescued)
	}
	return err
}
