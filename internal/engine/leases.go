package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A cancellation reaches its handler within one round.
const longestRound = time.Second

var errAbandoned = errors.New("the handler did not return when its context ended")

// keepLeases has two loops, so that handlers are cut off on time even while a renewal hangs.
func (e *Engine) keepLeases(ctx context.Context) {
	round := min(e.Lease/6, longestRound)
	var both sync.WaitGroup
	var refusedAt time.Time
	both.Go(func() {
		every(ctx, round, func() {
			refusal := e.renew(ctx, round/2)
			if refusal != nil {
				refusedAt = time.Now()
			}
			e.noteRenewal(refusal, refusedAt)
		})
	})
	both.Go(func() { every(ctx, round/2, e.enforceDeadlines) })
	both.Wait()
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

// renew leaves out young jobs, which keeps it off the path of short ones.
func (e *Engine) renew(ctx context.Context, age time.Duration) (refusal error) {
	began := time.Now()
	var due []*attempt
	e.mu.Lock()
	for _, a := range e.held {
		if began.Sub(a.claimedAt) >= age && !a.rescued {
			due = append(due, a)
		}
	}
	e.mu.Unlock()

	// A renewal sent into a dead connection must leave time for another.
	ctx, cancel := context.WithTimeout(ctx, max(e.Lease/3, time.Second))
	defer cancel()
	for table, attempts := range byTable(due) {
		leases := make([]store.Lease, len(attempts))
		for i, a := range attempts {
			leases[i] = a.lease()
		}
		renewals, err := table.Renew(ctx, leases, e.Lease)
		if err != nil {
			if store.Classify(err).Cause != queue.NoConnection { // The monitor finds an outage by itself.
				refusal = err
			}
			continue // enforceDeadlines acts on it.
		}
		e.mu.Lock()
		for i, renewal := range renewals {
			switch a := attempts[i]; renewal.Status {
			case store.Cancelled:
				a.interrupt(jobs.ErrCancelled)
			case store.Lost:
				if !a.finishesItself() { // Its own commit ends the lease.
					a.interrupt(jobs.ErrLeaseLost)
				}
			default:
				if renewal.Remaining > 0 {
					a.leaseEnds = began.Add(renewal.Remaining)
				}
			}
		}
		e.mu.Unlock()
		e.storeProgress(ctx, table, attempts)
	}
	return refusal
}

// noteRenewal keeps a refusal that does not pass by itself for half a lease: the job
// that it cost is claimed again, and needs no renewal until a third has gone.
func (e *Engine) noteRenewal(refusal error, refusedAt time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	last := e.work.RenewFailure
	lasts := last != nil && last.Cause != queue.CheckFailed && last.Cause != queue.TableLocked
	if refusal != nil || !lasts || time.Since(refusedAt) >= e.Lease/2 {
		e.work.RenewFailure = store.FailureSince(last, refusal, refusedAt)
	}
}

// enforceDeadlines cancels handlers whose lease has run out, and takes back the
// slots of those that ignore their context.
func (e *Engine) enforceDeadlines() {
	now := time.Now()
	var hung []*attempt
	e.mu.Lock()
	for _, a := range e.held {
		if now.After(a.leaseEnds) {
			a.interrupt(jobs.ErrLeaseLost)
		}
		if a.isRunning() && now.After(a.abandonAt) {
			hung = append(hung, a)
		}
	}
	e.mu.Unlock()
	for _, a := range hung {
		e.end(&a.ctx, a, a.Job, errAbandoned)
	}
}

// byTable is for the moments after a mapping has changed under running jobs.
func byTable(attempts []*attempt) map[store.Table][]*attempt {
	tables := map[store.Table][]*attempt{}
	for _, a := range attempts {
		tables[a.table] = append(tables[a.table], a)
	}
	return tables
}
