package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/internal/xslices"
)

// keepRetired expires and removes the jobs of queues that have no worker, until ctx ends.
func (p *process) keepRetired(ctx context.Context) {
	const expireEvery = 5 * time.Second
	var expiring, pruning store.Problem
	var prunedAt time.Time
	for pause := time.Second; wait.Sleep(ctx, pause); {
		if !slices.ContainsFunc(p.config.Queues, p.admits) {
			continue
		}
		pause = expireEvery
		expiring.Note(ctx, p.logger, "cannot cancel expired jobs", own.Attend(ctx, p.db))
		if time.Since(prunedAt) >= p.config.retention().Period() {
			prunedAt = time.Now()
			pruning.Note(ctx, p.logger, "cannot remove the old jobs of other queues", p.pruneRetired(ctx))
		}
	}
}

// pruneRetired first records this worker's settings, by which others do the same for its queues one day.
func (p *process) pruneRetired(ctx context.Context) error {
	err := queues.Share(ctx, p.db, xslices.Map(p.config.Queues, func(name string) queues.Shared {
		c := p.config.ForQueue(name)
		return queues.Shared{Queue: name, MaxWait: c.MaxWait, Keep: c.retention()}
	}))
	if err != nil {
		return err
	}
	retired, err := queues.ListRetired(ctx, p.db)
	for _, q := range retired {
		c := p.config.ForQueue(q.Name)
		keep := store.Retention{Done: cmp.Or(q.KeepDone, c.KeepDone), Dead: cmp.Or(q.KeepDead, c.KeepDead)}
		err = errors.Join(err, own.New(p.db, q.Name).Pruner(keep).Run(ctx))
	}
	return err
}

func (c Config) retention() store.Retention {
	return store.Retention{Done: c.KeepDone, Dead: c.KeepDead}
}
