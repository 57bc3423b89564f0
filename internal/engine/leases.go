package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A cancellation reaches its handler within one renewal.
const slowestRenewal = time.Second

// leases holds every attempt whose outcome is not yet recorded, and renews its lease.
type leases struct {
	*Engine
	failure  atomic.Pointer[health.Failure] // Of renewals.
	failedAt time.Time

	mu   sync.Mutex
	held map[store.Lease]*attempt
}

func (l *leases) add(attempts ...*attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range attempts {
		l.held[a.Lease()] = a
	}
}

func (l *leases) remove(attempts []*attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range attempts {
		delete(l.held, a.Lease())
	}
}

func (l *leases) has(lease store.Lease) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[lease] != nil
}

func (l *leases) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.held)
}

// own returns the attempts that this worker has claimed.
func (l *leases) own() []*attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(l.held)), func(a *attempt) bool { return a.leaseEnds.IsZero() })
}

// run has two loops, so that handlers are cut off on time even while a renewal hangs.
func (l *leases) run(ctx context.Context) {
	period := min(l.Lease/6, slowestRenewal)
	var both sync.WaitGroup
	both.Go(func() { every(ctx, period, func() { l.noteRenewal(l.renew(ctx)) }) })
	both.Go(func() { every(ctx, period/2, l.enforceDeadlines) })
	both.Wait()
}

func (l *leases) renew(ctx context.Context) (refusal error) {
	began := time.Now()
	// A renewal sent into a dead connection must leave time for another.
	ctx, cancel := context.WithTimeout(ctx, max(l.Lease/3, time.Second))
	defer cancel()
	for table, attempts := range byTable(l.own()) {
		renewals, err := table.Renew(ctx, xslices.Map(attempts, (*attempt).Lease), l.Lease)
		if err != nil {
			if store.Classify(err).Cause != queue.NoConnection { // The monitor finds an outage by itself.
				refusal = err
			}
			continue // enforceDeadlines acts on it.
		}
		for i, renewal := range renewals {
			a := attempts[i]
			switch {
			case renewal.Status == store.Cancelled:
				l.runner.interrupt(jobs.ErrCancelled, a)
			case renewal.Status == store.Resting:
				l.runner.interrupt(jobs.ErrSuspended, a)
			case renewal.Status == store.Lost && !a.finishes.Load(): // Its own commit ends the lease.
				l.runner.interrupt(jobs.ErrLeaseLost, a)
			case renewal.Status != store.Lost && renewal.Remaining > 0:
				l.mu.Lock()
				a.leaseEnds = began.Add(renewal.Remaining)
				l.mu.Unlock()
			}
		}
		store.WarnOfRefusal(l.Logger, "cannot store the progress of jobs", storeProgress(ctx, table, attempts))
	}
	return refusal
}

// noteRenewal keeps a refusal that does not pass by itself for half a lease: the job
// that it cost is claimed again, and needs no renewal until a third has gone.
func (l *leases) noteRenewal(refusal error) {
	if refusal != nil {
		l.failedAt = time.Now()
	}
	last := l.failure.Load()
	lasts := last != nil && last.Cause != queue.CheckFailed && last.Cause != queue.TableLocked
	if refusal != nil || !lasts || time.Since(l.failedAt) >= l.Lease/2 {
		l.failure.Store(store.FailureSince(last, refusal, l.failedAt))
	}
}

// enforceDeadlines cancels handlers whose lease has run out, and has those abandoned that do not stop.
func (l *leases) enforceDeadlines() {
	now := time.Now()
	lost := l.own()
	l.mu.Lock()
	lost = slices.DeleteFunc(lost, func(a *attempt) bool { return !now.After(a.leaseEnds) })
	l.mu.Unlock()
	l.runner.interrupt(jobs.ErrLeaseLost, lost...)
	l.runner.abandonHung()
}
