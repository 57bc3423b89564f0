package jobstest

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// An attempt keeps what a handler says, in place of a worker.
type attempt struct {
	mu                   sync.Mutex
	result               jobctx.Result
	progress, checkpoint json.RawMessage
}

func (a *attempt) SetResult(result jobctx.Result) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.result = result
}

func (a *attempt) ReportProgress(progress json.RawMessage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.progress = progress
}

func (a *attempt) SaveCheckpoint(_ context.Context, checkpoint json.RawMessage) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.checkpoint = checkpoint
	return nil
}

// Finish writes nothing, as the job has no row.
func (*attempt) Finish(func(string, int64) error) error { return nil }

func (a *attempt) fill(r *Result) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r.Progress = a.progress
	r.Checkpoint = a.checkpoint
	if r.Outcome == Done {
		r.Value = a.result.JSON
		r.Note = a.result.Note
	}
}
