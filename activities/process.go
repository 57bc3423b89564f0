package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/engine"
)

// LaneLength is how long a lane lasts, however far apart its jobs are. It needs no
// heartbeat, because nothing waits for the lane of a worker that has died.
const LaneLength = 2 * time.Minute

// reportLimit bounds each try at giving Temporal a lane's result.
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
	temporal, info := activity.GetClient(ctx), activity.GetInfo(ctx)
	lane, cancel := untilWorkerStops(ctx, in.Length)
	defer cancel()
	q.Lanes().run(lane, info.WorkflowExecution.RunID, func(result ProcessJobResult) (taken bool, err error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportLimit)
		defer cancel()
		if temporal.CompleteActivity(ctx, info.TaskToken, result, nil) == nil {
			return true, nil
		}
		// The error does not tell: if a reply was lost, the SDK's retry is refused just as a late result is.
		return completedInHistory(ctx, temporal, info)
	})
	return ProcessJobResult{}, activity.ErrResultPending
}

var errStillOpen = errors.New("the history does not show yet how the activity ended")

// completedInHistory reports whether an activity ended with a result.
func completedInHistory(ctx context.Context, temporal client.Client, info activity.Info) (bool, error) {
	var scheduled int64 = -1
	run := info.WorkflowExecution
	for events := temporal.GetWorkflowHistory(ctx, run.ID, run.RunID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
			return false, nil
		}
		switch {
		case err != nil:
			return false, err
		case event.GetActivityTaskScheduledEventAttributes().GetActivityId() == info.ActivityID:
			scheduled = event.GetEventId()
		case event.GetActivityTaskCompletedEventAttributes().GetScheduledEventId() == scheduled:
			return true, nil
		case event.GetActivityTaskTimedOutEventAttributes().GetScheduledEventId() == scheduled, slices.Contains(runEndings, event.GetEventType()):
			return false, nil
		}
	}
	return false, errStillOpen
}

var runEndings = []enums.EventType{
	enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, enums.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW,
	enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED, enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED,
	enums.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED, enums.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT,
}
