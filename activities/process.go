package activities

import (
	"context"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/queue"
)

// ProcessJobInput names the table whose jobs may be run.
type ProcessJobInput struct {
	Identity queue.Identity `json:"identity,omitzero"`
}

// ProcessJobResult counts the attempts that began or ended during the activity.
type ProcessJobResult struct {
	Worker string `json:"worker"`
	engine.Tally
}

// ProcessJob claims jobs for this worker's free slots and runs them, for as
// long as work lasts or a bounded time. PostgreSQL owns retries, so a job that
// fails does not fail the activity.
func (a *Activities) ProcessJob(ctx context.Context, in ProcessJobInput) (ProcessJobResult, error) {
	ctx, stop := keepAlive(ctx)
	defer stop()
	a.Monitor.Expect(in.Identity)
	return ProcessJobResult{Worker: a.Engine.Worker, Tally: a.Engine.Stream(ctx, a.Monitor.Table)}, nil
}
