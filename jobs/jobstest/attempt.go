package jobstest

import (
	"context"
	"encoding/json"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

// An attempt keeps what a handler says, in place of a worker.
type attempt struct {
	job        jobs.Job
	kept       *journal
	output     jobctx.Output
	checkpoint jobctx.Latest[json.RawMessage]
	run        *jobctx.Run
}

func (a *attempt) Run() *jobctx.Run { return a.run }

func (a *attempt) Output() *jobctx.Output { return &a.output }

func (a *attempt) SaveCheckpoint(_ context.Context, checkpoint json.RawMessage) error {
	a.checkpoint.Set(checkpoint)
	return nil
}

// Finish writes nothing, as the job has no row.
func (*attempt) Finish(func(string, int64) error) error { return nil }
