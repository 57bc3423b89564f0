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

// afterCrash charges only a job that had its worker to itself. That one also
// pays for the crashes that it was in before, which were evidently its own.
func afterCrash(job jobs.Job, lease store.Expired) store.Outcome {
	s := lease.Setbacks
	if s.AloneUnder == 0 || s.AloneUnder != lease.Token {
		if !s.Killer {
			s.Crashes = min(s.Crashes+1, crashesTogether)
		}
		return store.Outcome{Lease: lease.Lease, Ending: store.Released, Delay: store.InPlace, Setbacks: s}
	}
	charge := max(min(s.Crashes, job.MaxAttempts-job.Attempt), 0)
	job.Attempt += charge
	outcome := toRecord(lease.Lease, rules.Decide(rules.Attempt{Job: job, Err: jobs.RetryAfter(errLeaseExpired, 0)}))
	outcome.Charge = charge
	outcome.Setbacks = store.Setbacks{Killer: true}
	return outcome
}
