package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/xslices"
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
	err = a.endRun(err)
	if !a.mayHaveMoved(err) {
		return a.Job.Attempt, err
	}
	found, unread := readStatuses(a)
	if unread != nil {
		a.cutOff.Store(true)
		return a.Job.Attempt, err
	}
	return a.endingBy(found[0], err)
}

func (a *attempt) endRun(err error) error {
	run := a.run.Load()
	if run == nil {
		return err
	}
	run.Events.Close()
	return run.Ending(err)
}

// mayHaveMoved reports whether a failure may have come after a step or a suspension.
func (a *attempt) mayHaveMoved(err error) bool {
	if err == nil || errors.Is(err, jobs.ErrSuspended) || errors.Is(err, jobctx.ErrLater) {
		return false
	}
	return a.run.Load() != nil || a.hasCallback.Load()
}

// readStatuses takes failed attempts of one table.
func readStatuses(attempts ...*attempt) ([]store.Renewal, error) {
	ctx, cancel := context.WithTimeout(store.Urgent(context.Background()), 2*time.Second)
	defer cancel()
	var beginning sync.WaitGroup
	for _, a := range attempts {
		run := a.run.Load()
		if run != nil { // A run whose first step has failed begins here, so that it keeps this delivery too.
			beginning.Go(func() { _, _ = run.Journal.Add(ctx, jobctx.Log, nil) })
		}
	}
	beginning.Wait()
	return attempts[0].table.Statuses(ctx, xslices.Map(attempts, (*attempt).Lease))
}

func (a *attempt) endingBy(found store.Renewal, err error) (attempt int, ending error) {
	switch found.Status {
	case store.Resting:
		return a.Job.Attempt, jobs.ErrSuspended
	case store.Held:
		return cmp.Or(found.Attempt, a.Job.Attempt), err
	default:
		return a.Job.Attempt, err
	}
}
