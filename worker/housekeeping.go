package worker

import (
	"context"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// keepHouse says that the worker is there and removes old jobs, until ctx ends.
func (p *process) keepHouse(ctx context.Context) {
	keep := store.Retention{Done: p.config.KeepDone, Dead: p.config.KeepDead}
	var both sync.WaitGroup
	both.Go(func() {
		for sleep(ctx, queues.PresenceEvery) {
			p.sayPresent(ctx)
		}
		lastCall(ctx, func(ctx context.Context) error { return queues.Leave(ctx, p.db, p.name) })
	})
	both.Go(func() {
		for wait := time.Second; sleep(ctx, wait); wait = max(min(keep.Done, keep.Dead, time.Minute), time.Second) {
			for _, queue := range p.config.Queues {
				p.prune(ctx, queue, keep)
			}
		}
	})
	both.Wait()
}

func (p *process) sayPresent(ctx context.Context) {
	p.warnOfRefusal("cannot record that this worker is there, so it may get no jobs",
		queues.Present(ctx, p.db, p.name, p.config.Queues, p.routes.Kinds()))
}

// prune rests as long as each batch took, leaving the database to the jobs.
func (p *process) prune(ctx context.Context, queue string, keep store.Retention) {
	settings, err := queues.Read(ctx, p.db, queue)
	if err != nil {
		return
	}
	pruner := queues.Table(p.db, settings).Pruner(keep)
	for {
		began := time.Now()
		more, err := pruner.Next(ctx)
		p.warnOfRefusal("cannot remove old jobs", err)
		if !more || !sleep(ctx, time.Since(began)) {
			return
		}
	}
}

// warnOfRefusal leaves an outage to the monitor, which is already reporting it.
func (p *process) warnOfRefusal(message string, err error) {
	if err == nil {
		return
	}
	if failure := store.Classify(err); failure.Cause != queue.NoConnection {
		p.logger.Warn(message, "error", failure.Detail)
	}
}

// sleep reports whether ctx outlived the wait.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
