package engine

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// A service is one kind of upkeep. It runs only when a snapshot calls for it, so
// an idle queue costs no statement beyond the monitor's.
type service struct {
	run     func(context.Context, store.Table) error
	due     chan struct{}
	failure *health.Failure // Of its last run. Guarded by the engine's mutex.
}

func newService(run func(context.Context, store.Table) error) *service {
	return &service{run: run, due: make(chan struct{}, 1)}
}

const promoteEvery = 250 * time.Millisecond

// Notice wakes whatever the monitor's snapshot has work for. It is how jobs are
// found that arrive with no NOTIFY, as behind a pooler or in an adopted table.
func (e *Engine) Notice(snapshot health.Snapshot) {
	e.loop.noteDue(snapshot.Counts.Due)
	if len(snapshot.Head) > 0 {
		e.Arrived.Notify()
	}
	// Jobs that fall due before the next snapshot do not wait for it.
	for in := snapshot.NextDue; 0 < in && in < health.DueSoon; in += promoteEvery {
		time.AfterFunc(in, e.Promote)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.head = snapshot.Head
	e.rescuer.want(snapshot.HasExpiredLeases && !snapshot.ReadOnly)
	e.promoter.want(snapshot.HasDueScheduled && !snapshot.ReadOnly)
}

func (s *service) want(needed bool) {
	if needed {
		wake(s.due)
	} else {
		s.failure = nil
	}
}

func (e *Engine) serve(ctx context.Context, s *service) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
		}
		table, admitted := e.Source.Table()
		if !admitted {
			continue
		}
		err := s.run(ctx, table)
		e.mu.Lock()
		s.failure = store.FailureSince(s.failure, err, time.Now())
		e.mu.Unlock()
	}
}

// Promote wakes the promoter ahead of the monitor, for the dependants of a job that has changed.
func (e *Engine) Promote() { wake(e.promoter.due) }

// promote makes the jobs claimable whose run time has come, or whose parents are done.
func (e *Engine) promote(ctx context.Context, table store.Table) error {
	defer e.Arrived.Notify()
	return table.Promote(ctx)
}
