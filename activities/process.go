package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/canaryq/canaryq/internal/engine"
)

// LaneLength is how long a lane lasts, however far apart its jobs are. It needs no
// heartbeat, because nothing waits for the lane of a worker that has died.
const LaneLength = 2 * time.Minute

const reportLimit = 10 * time.Second

// ProcessJobInput says how long the lane lasts.
type ProcessJobInput struct {
	Length time.Duration `json:"length"`
}

// ProcessJobResult counts the attempts that began or ended since the worker's last lane.
type ProcessJobResult struct {
	Worker string `json:"worker"`
	engine.Tally
}

// ProcessJob is a lane: it takes over this worker's jobs for a while, and counts
// their attempts. PostgreSQL owns retries, so a job that fails does not fail it.
//
// It completes itself, because only then does the worker learn whether Temporal
// took the count. One that it did not take goes into the next lane.
func (a *Activities) ProcessJob(ctx context.Context, in ProcessJobInput) (ProcessJobResult, error) {
	_, q := a.queue(ctx)
	info := activity.GetInfo(ctx)
	lane, cancel := untilWorkerStops(ctx, in.Length)
	defer cancel()
	q.Lanes().run(lane, info.WorkflowExecution.RunID, func(result ProcessJobResult) error {
		reporting, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportLimit)
		defer cancel()
		return activity.GetClient(ctx).CompleteActivity(reporting, info.TaskToken, result, nil)
	})
	return ProcessJobResult{}, activity.ErrResultPending
}
