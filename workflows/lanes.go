package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
)

// lastLaneLimit is how long a stop waits for a worker's count. A dead worker gives none.
const lastLaneLimit = 3 * time.Second

// processJobs opens a lane, one ProcessJob activity, on a worker that has jobs
// under way. The worker did not wait for it: the lane takes them over and counts them.
func (o *orchestrator) processJobs(ctx workflow.Context, found activities.FetchJobsResult) {
	if !found.Empty() {
		o.openLane(ctx, found.Worker, activities.ProcessJobInput{Length: activities.LaneLength})
	}
}

// A lane that fails is not retried: its jobs run on, and the next lane counts them.
func (o *orchestrator) openLane(ctx workflow.Context, worker string, in activities.ProcessJobInput) workflow.Future {
	options := once("jobs on "+markdownText(worker), in.Length+time.Minute)
	options.TaskQueue = WorkerTaskQueue(worker)
	lane := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), steps.ProcessJob, in)
	o.lanes = append(slices.DeleteFunc(o.lanes, workflow.Future.IsReady), lane)
	return lane
}

func (o *orchestrator) openLanes() int {
	open := 0
	for _, lane := range o.lanes {
		if !lane.IsReady() {
			open++
		}
	}
	return open
}

// closeLanes collects each worker's count before the run ends. A worker ends its
// lane when it is given another, and one of no length reports what is left.
func (o *orchestrator) closeLanes(ctx workflow.Context, workers []string) {
	for _, worker := range workers {
		o.openLane(ctx, worker, activities.ProcessJobInput{})
	}
	awaitFor(ctx, lastLaneLimit, "until the lanes have reported", func() bool { return o.openLanes() == 0 })
}
