package activities

import (
	"context"

	"github.com/canaryq/canaryq/internal/runner"
	"github.com/canaryq/canaryq/internal/sight"
)

// ProcessJobInput names the table whose jobs may be run.
type ProcessJobInput struct {
	Identity sight.Identity `json:"identity,omitzero"`
}

// ProcessJobResult counts the attempts that began or ended during the activity.
type ProcessJobResult struct {
	Worker string `json:"worker"`
	runner.Tally
}

// ProcessJob claims jobs for this worker's free slots and runs them, for as
// long as work lasts or a bounded time. PostgreSQL owns retries, so a job that
// fails does not fail the activity.
func (a *Activities) ProcessJob(ctx context.Context, in ProcessJobInput) (ProcessJobResult, error) {
	ctx, stop := keepAlive(ctx)
	defer stop()
	a.Monitor.Expect(in.Identity)
	return ProcessJobResult{Worker: a.Runner.Worker, Tally: a.Runner.Stream(ctx, a.Monitor.Table)}, nil
}
