package runner

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/internal/store"
)

const recordAgainAfter = 500 * time.Millisecond

// recordOutcomes writes whatever has gathered during the last write, so batches
// grow with the load and a lone job waits for nothing. An outcome that does not
// go through is kept, with its lease, and tried until it does.
func (r *Runner) recordOutcomes(ctx context.Context) {
	var again <-chan time.Time
	for {
		retry := false
		select {
		case <-ctx.Done():
			return
		case <-r.outcomesAdded:
		case <-again:
			retry, again = true, nil
		}
		began := time.Now()
		if r.record(ctx, retry) && again == nil {
			again = time.After(max(recordAgainAfter, min(2*time.Since(began), 5*time.Second)))
		}
		wake(r.roomMade)
	}
}

// record writes the new outcomes, and on a retry the refused ones too. It
// reports whether any remain.
func (r *Runner) record(ctx context.Context, retry bool) bool {
	r.mu.Lock()
	batch := r.outcomes
	r.outcomes = nil
	if retry {
		batch, r.refused = append(batch, r.refused...), nil
	}
	r.mu.Unlock()

	var refused []*attempt
	settled := make([]*attempt, 0, len(batch))
	var failure *sight.Failure
	var halt bool
	for table, attempts := range byTable(batch) {
		outcomes := make([]store.Outcome, len(attempts))
		for i, a := range attempts {
			outcomes[i] = a.outcome
		}
		for i, receipt := range table.Finish(ctx, outcomes) {
			if receipt.Failure == nil {
				settled = append(settled, attempts[i])
				continue
			}
			refused = append(refused, attempts[i])
			if !halt {
				failure, halt = receipt.Failure, !receipt.Alone
			}
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range settled {
		delete(r.held, a.Lease())
	}
	r.refused = append(r.refused, refused...)
	r.halted = halt || r.halted && !retry
	r.work.Unwritten = len(r.refused)
	if failure != nil {
		r.work.WriteFailure = failure.Following(r.work.WriteFailure, time.Now())
	} else if retry {
		r.work.WriteFailure = nil
	}
	return len(r.refused) > 0
}
