package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func (a *attempt) Output() *jobctx.Output { return &a.output }

func (a *attempt) Begin() { a.begun.Store(true) }

func (a *attempt) SaveCheckpoint(ctx context.Context, checkpoint json.RawMessage) error {
	a.Begin()
	// A handler that is told to stop may save its place first.
	saved, err := a.table.SaveCheckpoint(context.WithoutCancel(ctx), a.Claimed, checkpoint)
	a.cutOff.Store(err != nil && store.Classify(err).Cause == queue.NoConnection)
	switch {
	case err != nil:
		return fmt.Errorf("save the checkpoint: %w", err)
	case !saved:
		return jobs.ErrLeaseLost
	default:
		return nil
	}
}

// Accept ends an outage without waiting for the attempt, which may take hours.
func (a *attempt) Accept() {
	e := a.engine
	e.runner.mu.Lock()
	e.runner.endings.Accept(a.Job.Kind, time.Now())
	e.runner.mu.Unlock()
	e.pacer.mu.Lock()
	a.route.breaker.Answered()
	e.pacer.mu.Unlock()
}

func (a *attempt) Finish(write func(id string, token int64) error) error {
	if !a.table.LetsHandlersFinish() {
		return fmt.Errorf("%w: jobs.FinishIn does not apply to an adopted table; update the job's row in the transaction instead",
			errors.ErrUnsupported)
	}
	a.finishes.Store(true)
	return write(a.Job.ID, a.Token)
}

var errNotCommitted = errors.New("the handler called jobs.FinishIn and returned nil, but its transaction did not commit")

// success is the outcome of a handler that returned nil. If it finished the job
// itself, that is a failure, which the store takes only if the lease is still there.
func (a *attempt) success() store.Outcome {
	if a.finishes.Load() {
		return toRecord(a.Lease(), rules.Decide(rules.Attempt{Job: a.Job, Err: errNotCommitted}))
	}
	return store.Outcome{Lease: a.Lease(), Ending: store.Done, Result: a.output.Result.Take()}
}

// storeProgress writes the latest reports. One that is lost is made good by the next.
func storeProgress(ctx context.Context, table store.Table, attempts []*attempt) error {
	var leases []store.Lease
	var reports []json.RawMessage
	for _, a := range attempts {
		progress := a.output.Progress.Take()
		if progress != nil {
			leases = append(leases, a.Lease())
			reports = append(reports, progress)
		}
	}
	if len(leases) == 0 {
		return nil
	}
	return table.SaveProgress(ctx, leases, reports)
}
