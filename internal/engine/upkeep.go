package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// A service is one kind of upkeep. It runs only when a snapshot calls for it, so
// an idle queue costs no statement beyond the monitor's.
type service struct {
	do      func(context.Context, store.Table) error
	due     wait.Alarm
	failure atomic.Pointer[health.Failure] // Of its last run.
}

func (s *service) want(needed bool) {
	if needed {
		s.due.Ring()
	} else {
		s.failure.Store(nil)
	}
}

func (s *service) run(ctx context.Context, source Source) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
		}
		if table, admitted := source.Table(); admitted {
			err := s.do(ctx, table)
			s.failure.Store(store.FailureSince(s.failure.Load(), err, time.Now()))
		}
	}
}

// prune removes the jobs that have outlived their retention, until ctx ends.
func (e *Engine) prune(ctx context.Context) {
	for pause := time.Second; wait.Sleep(ctx, pause); pause = e.Keep.Period() {
		if table, admitted := e.Source.Table(); admitted {
			store.WarnOfRefusal(e.Logger, "cannot remove old jobs", table.Pruner(e.Keep).Run(ctx))
		}
	}
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticks := time.Tick(period)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			do()
		}
	}
}
