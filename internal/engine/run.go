package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

func (a *attempt) Run() *jobctx.Run {
	if a.run.Load() == nil {
		a.Begin()
		holder := jobctx.Holder{Queue: a.Job.Queue, ID: a.Job.ID, Token: a.Token, Life: store.RunLife(a.Job.Life)}
		identity := jobs.Job{Queue: a.Job.Queue, ID: a.Job.ID, Life: a.Job.Life, Revivals: a.Job.Revivals}
		a.run.CompareAndSwap(nil, jobctx.NewRun(a.table.Journal(holder, a.engine.Lease), identity.IdempotencyKey(), a.steps))
	}
	return a.run.Load()
}

// closeRun takes what a handler has returned, and gives the attempt's number and its ending. A step that
// it has saved gives the job its attempts back, and only the database knows of one that came by callback.
func (a *attempt) closeRun(err error) (attempt int, ending error) {
	run := a.run.Load()
	if run != nil {
		run.Events.Close()
		err = run.Ending(err)
	}
	if err == nil || run == nil && !a.hasCallback.Load() || errors.Is(err, jobs.ErrSuspended) || errors.Is(err, jobctx.ErrLater) {
		return a.Job.Attempt, err
	}
	ctx, cancel := context.WithTimeout(store.Urgent(context.Background()), 2*time.Second)
	defer cancel()
	if run != nil { // A run whose first step has failed begins here, so that it keeps this delivery too.
		_, _ = run.Journal.Add(ctx, jobctx.Log, nil)
	}
	found, unread := a.table.Statuses(ctx, []store.Lease{a.Lease()})
	switch {
	case unread != nil:
		a.cutOff.Store(true)
		return a.Job.Attempt, err
	case found[0].Status == store.Resting:
		return a.Job.Attempt, jobs.ErrSuspended
	case found[0].Status == store.Held:
		return cmp.Or(found[0].Attempt, a.Job.Attempt), err
	default:
		return a.Job.Attempt, err
	}
}
