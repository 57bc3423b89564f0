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

// output is what a handler has to say besides its error. It has a mutex of its own,
// as the handler's goroutines may outlive the attempt.
type output struct {
	mu       sync.Mutex
	result   jobctx.Result
	progress json.RawMessage // Not yet stored.
	// finishes says that the handler has made the job done in a transaction of its own, which may not commit.
	finishes bool
}

var _ jobctx.Attempt = (*attempt)(nil)

func (a *attempt) SetResult(result jobctx.Result) {
	a.output.mu.Lock()
	defer a.output.mu.Unlock()
	a.output.result = result
}

func (a *attempt) ReportProgress(progress json.RawMessage) {
	a.output.mu.Lock()
	defer a.output.mu.Unlock()
	a.output.progress = progress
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
		return fmt.Errorf("%w: jobs.FinishIn does not apply to an adopted table; update the job's row in the transaction instead",
			errors.ErrUnsupported)
	}
	a.output.mu.Lock()
	a.output.finishes = true
	a.output.mu.Unlock()
	return write(a.Job.ID, a.Token)
}

func (a *attempt) finishesItself() bool {
	a.output.mu.Lock()
	defer a.output.mu.Unlock()
	return a.output.finishes
}

var errNotCommitted = errors.New("the handler called jobs.FinishIn and returned nil, but its transaction did not commit")

// success is the outcome of a handler that returned nil. If it finished the job
// itself, that is a failure, which the store takes only if the lease is still there.
func (a *attempt) success() store.Outcome {
	a.output.mu.Lock()
	result, finishes := a.output.result, a.output.finishes
	a.output.mu.Unlock()
	if finishes {
		return toRecord(a.lease(), rules.Decide(rules.Attempt{Job: a.Job, Err: errNotCommitted}))
	}
	return store.Outcome{Lease: a.lease(), Ending: store.Done, Result: result}
}

// storeProgress writes the latest reports. One that is lost is made good by the next.
func storeProgress(ctx context.Context, table store.Table, attempts []*attempt) error {
	var leases []store.Lease
	var reports []json.RawMessage
	for _, a := range attempts {
		a.output.mu.Lock()
		if a.output.progress != nil {
			leases = append(leases, a.lease())
			reports = append(reports, a.output.progress)
			a.output.progress = nil
		}
		a.output.mu.Unlock()
	}
	if len(leases) == 0 {
		return nil
	}
	return table.SaveProgress(ctx, leases, reports)
}
