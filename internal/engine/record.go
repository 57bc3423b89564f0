package engine

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

const (
	recordAgainAfter = 500 * time.Millisecond
	// Past so many outcomes that cannot be recorded, claims stop whatever the cause.
	mostSetAside = 1000
)

// recordOutcomes writes whatever has gathered during the last write, so batches
// grow with the load and a lone job waits for nothing. An outcome that does not
// go through is kept, with its lease, and tried until it does.
func (e *Engine) recordOutcomes(ctx context.Context) {
	var again <-chan time.Time
	var took time.Duration
	for {
		retry := false
		select {
		case <-ctx.Done():
			return
		case <-e.outcomesAdded:
			e.gather(min(took, longestBriefRun) / 4)
		case <-again:
			retry, again = true, nil
		}
		began := time.Now()
		remain := e.record(ctx, retry)
		if took = max(time.Since(began), took/2); remain && again == nil {
			again = time.After(max(recordAgainAfter, min(2*took, 5*time.Second)))
		}
		wake(e.roomMade)
		e.recorded.Notify()
		e.Progressed.Notify()
	}
}

// gather waits while jobs are beginning, and up to limit for the end of those that were
// prefetched. The size of a write is what bounds their rate.
func (e *Engine) gather(limit time.Duration) {
	var timeout <-chan time.Time
	for patient := true; ; {
		e.mu.Lock()
		more := len(e.outcomes) > 0 && (e.canBegin() || patient && e.running > 0 && e.tempo.prefetching)
		e.mu.Unlock()
		if !more {
			return
		}
		if timeout == nil {
			timeout = time.After(limit)
		}
		select {
		case <-e.outcomesAdded:
		case <-timeout:
			patient = false
		}
	}
}

// record writes the new outcomes, and on a retry the refused ones too. It
// reports whether any remain.
func (e *Engine) record(ctx context.Context, retry bool) bool {
	e.mu.Lock()
	batch := e.outcomes
	e.outcomes = nil
	if retry {
		batch, e.refused = append(batch, e.refused...), nil
	}
	e.mu.Unlock()

	var refused []*attempt
	settled := make([]*attempt, 0, len(batch))
	var failure *health.Failure
	var halt bool
	for table, attempts := range byTable(batch) {
		outcomes := make([]store.Outcome, len(attempts))
		for i, a := range attempts {
			outcomes[i] = a.toWrite()
		}
		for i, written := range table.Finish(ctx, outcomes) {
			if recorded := attempts[i].recorded; recorded != nil && written.Status == store.Recorded {
				recorded(ctx)
			}
			if written.Awaited {
				e.Promote()
			}
			if written.Note != "" {
				e.Logger.WarnContext(ctx, "job is done, but its result was dropped", "job", attempts[i].Job.ID, "note", written.Note)
			}
			if written.Failure == nil {
				settled = append(settled, attempts[i])
				continue
			}
			refused = append(refused, attempts[i])
			if !halt {
				failure, halt = written.Failure, !written.Alone
			}
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, a := range settled {
		delete(e.held, a.lease())
	}
	e.refused = append(e.refused, refused...)
	e.halted = halt || e.halted && !retry
	e.work.Unwritten, e.work.UnwrittenIDs, e.work.WritesAreAlone = len(e.refused), nil, !e.halted
	for _, a := range e.refused {
		e.work.UnwrittenIDs = append(e.work.UnwrittenIDs, a.Job.ID)
	}
	if failure != nil {
		e.work.WriteFailure = failure.Following(e.work.WriteFailure, time.Now())
	} else if retry {
		e.work.WriteFailure = nil
	}
	e.beginNext()
	return len(e.refused) > 0
}
