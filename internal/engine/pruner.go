package engine

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// prune removes the jobs that have outlived their retention, until ctx ends.
func (e *Engine) prune(ctx context.Context) {
	period := max(min(e.Keep.Done, e.Keep.Dead, time.Minute), time.Second)
	for pause := time.Second; wait.Sleep(ctx, pause); pause = period {
		if table, admitted := e.Source.Table(); admitted {
			e.prunePass(ctx, table.Pruner(e.Keep))
		}
	}
}

// prunePass rests as long as each batch took, leaving the database to the jobs.
func (e *Engine) prunePass(ctx context.Context, pruner *store.Pruner) {
	for {
		began := time.Now()
		more, err := pruner.Next(ctx)
		store.WarnOfRefusal(e.Logger, "cannot remove old jobs", err)
		if !more || !wait.Sleep(ctx, time.Since(began)) {
			return
		}
	}
}
