package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// said is what a handler has said besides its error. It has a mutex of its own,
// as the handler's goroutines may outlive the attempt.
type said struct {
	mu       sync.Mutex
	result   jobctx.Result
	progress json.RawMessage // Not yet stored.
	// finishes says that the handler has made the job done in a transaction of its own, which may not commit.
	finishes bool
}

var _ jobctx.Attempt = (*attempt)(nil)

func (a *attempt) SetResult(result jobctx.Result) {
	a.said.mu.Lock()
	defer a.said.mu.Unlock()
	a.said.result = result
}

func (a *attempt) ReportProgress(progress json.RawMessage) {
	a.said.mu.Lock()
	defer a.said.mu.Unlock()
	a.said.progress = progress
}

func (a *attempt) SaveCheckpoint(ctx context.Context, checkpoint json.RawMessage) error {
	// A handler that is told to stop may save its place first.
	saved, err := a.table.SaveCheckpoint(context.WithoutCancel(ctx), a.Claimed, checkpoint)
	switch {
	case err != nil:
		return fmt.Errorf("save the checkpoint: %w", err)
	case !saved:
		return jobs.ErrLeaseLost
	default:
		return nil
	}
}

func (a *attempt) Finish(write func(id string, token int64) error) error {
	if !a.table.LetsHandlersFinish() {
		return fmt.Errorf("%w: jobs.FinishIn does not apply to an adopted table; update the job's row in the transaction instead", errors.ErrUnsupported)
	}
	a.said.mu.Lock()
	a.said.finishes = true
	a.said.mu.Unlock()
	return write(a.Job.ID, a.Token)
}

func (a *attempt) finishesItself() bool {
	a.said.mu.Lock()
	defer a.said.mu.Unlock()
	return a.said.finishes
}

var errNotCommitted = errors.New("the handler called jobs.FinishIn and returned nil, but its transaction did not commit")

// success is the outcome of a handler that returned nil. If it finished the job
// itself, that is a failure, which the store takes only if the lease is still there.
func (a *attempt) success() store.Outcome {
	a.said.mu.Lock()
	result, finishes := a.said.result, a.said.finishes
	a.said.mu.Unlock()
	if finishes {
		return toRecord(a.lease(), rules.Decide(rules.Attempt{Job: a.Job, Err: errNotCommitted}))
	}
	return store.Outcome{Lease: a.lease(), Ending: store.Done, Result: result}
}

// storeProgress writes the latest reports. One that is lost is made good by the next.
func (e *Engine) storeProgress(ctx context.Context, table store.Table, attempts []*attempt) {
	var leases []store.Lease
	var reports []json.RawMessage
	for _, a := range attempts {
		a.said.mu.Lock()
		if a.said.progress != nil {
			leases, reports, a.said.progress = append(leases, a.lease()), append(reports, a.said.progress), nil
		}
		a.said.mu.Unlock()
	}
	if len(leases) > 0 {
		store.WarnOfRefusal(e.Logger, "cannot store the progress of jobs", table.SaveProgress(ctx, leases, reports))
	}
}
