package engine

import (
	"context"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/internal/xslices"
)

const recordAgainAfter, recordAgainWithin = 500 * time.Millisecond, 5 * time.Second

// A recorder writes whatever outcomes have gathered during its last write, so batches
// grow with the load and a lone job waits for nothing. An outcome that does not
// go through is kept, with its lease, and tried until it does.
type recorder struct {
	*Engine
	added    wait.Alarm
	recorded wait.Signal // Fires after each write, which frees room in any limit.

	mu      sync.Mutex
	queued  []*attempt // To be recorded now.
	refused []*attempt // To be recorded again.
	halted  bool       // The failure is not of single rows.
	failure *health.Failure
}

func (r *recorder) add(attempts ...*attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queued = append(r.queued, attempts...)
	r.added.Ring()
}

func (r *recorder) run(ctx context.Context) {
	var again <-chan time.Time
	var usualWrite time.Duration
	for {
		retry := false
		select {
		case <-ctx.Done():
			return
		case <-r.added:
			r.gather(ctx, min(usualWrite, longestBriefRun)/4)
		case <-again:
			retry, again = true, nil
		}
		began := time.Now()
		refused, halted := r.record(ctx, retry)
		took := time.Since(began)
		usualWrite = max(took, usualWrite/2)
		if refused > 0 && again == nil {
			again = time.After(min(max(2*took, recordAgainAfter), recordAgainWithin))
		}
		r.runner.noteWrite(refused, halted)
		r.recorded.Notify()
	}
}

// gather waits a little for prefetched jobs to end. With a distant database, the size of a write is what bounds their rate.
func (r *recorder) gather(ctx context.Context, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for r.runner.runsBriefJobs() && time.Now().Before(deadline) && wait.For(ctx, r.added, time.Until(deadline)) {
	}
}

// record writes the new outcomes, and on a retry the refused ones too. It returns how many remain refused.
func (r *recorder) record(ctx context.Context, retry bool) (remain int, halted bool) {
	r.mu.Lock()
	batch := r.queued
	r.queued = nil
	if retry {
		batch = append(batch, r.refused...)
	}
	r.mu.Unlock()

	var refused []*attempt
	settled := make([]*attempt, 0, len(batch))
	var failure *health.Failure
	for table, attempts := range byTable(batch) {
		for i, written := range table.Finish(ctx, xslices.Map(attempts, (*attempt).toWrite)) {
			a := attempts[i]
			if a.settled != nil && written.Failure == nil {
				a.settled(ctx, written.Status)
			}
			if written.Awaited {
				r.Promote()
			}
			if written.Note != "" {
				r.Logger.WarnContext(ctx, "job is done, but its result was dropped", "job", a.Job.ID, "note", written.Note)
			}
			if written.Failure == nil {
				settled = append(settled, a)
				continue
			}
			refused = append(refused, a)
			if !halted {
				failure, halted = written.Failure, !written.Alone
			}
		}
	}
	r.leases.remove(settled)
	r.Shared.leaveSeats(settled)

	r.mu.Lock()
	defer r.mu.Unlock()
	previous := r.failure
	if retry {
		r.refused, r.halted, r.failure = nil, false, nil
	}
	r.refused = append(r.refused, refused...)
	r.halted = r.halted || halted
	if failure != nil {
		r.failure = failure.Following(previous, time.Now())
	}
	return len(r.refused), r.halted
}

func (r *recorder) report(work *health.Work) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work.WriteFailure = r.failure
	work.WritesAreAlone = !r.halted
	work.Unwritten = xslices.Map(r.refused, func(a *attempt) string { return a.Job.ID })
}
