package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/health"
)

// A lane is one ProcessJob activity. A worker takes one at a time, so there are
// never more than there are workers.
type lane struct {
	done   workflow.Future
	cancel workflow.CancelFunc
}

func (o *orchestrator) openLanes() int {
	open := 0
	for _, l := range o.lanes {
		if !l.done.IsReady() {
			open++
		}
	}
	return open
}

func (o *orchestrator) processJobs(ctx workflow.Context, due activities.FetchJobsResult) {
	if due.Empty() {
		return
	}
	o.workers = due.Workers
	if o.Stopping || o.Pause != nil && *o.Pause {
		rest(ctx, checkWhenInDoubt, "until the pause is recorded", func() bool { return o.woken })
		return
	}
	o.Verdicts.foundWork(due.Due, workflow.Now(ctx))

	options := once(describeDue(due), engine.StreamLife+time.Minute)
	options.TaskQueue = JobsTaskQueue(o.queue)
	options.ScheduleToStartTimeout = engine.StreamLife // The worker that it was meant for may have gone.
	options.WaitForCancellation = true
	for range min(due.Due, o.workers-o.openLanes()) {
		laneCtx, cancel := workflow.WithCancel(workflow.WithActivityOptions(ctx, options))
		done := workflow.ExecuteActivity(laneCtx, steps.ProcessJob, activities.ProcessJobInput{Identity: o.Identity})
		o.lanes = append(o.lanes, lane{done: done, cancel: cancel})
	}
}

func describeDue(due activities.FetchJobsResult) string {
	switch {
	case due.Due == 1:
		return fmt.Sprintf("job %.40s", markdownText(due.Next[0]))
	case due.Due >= health.HeadLength:
		return fmt.Sprintf("%d+ due jobs", due.Due)
	default:
		return fmt.Sprintf("%d due jobs", due.Due)
	}
}

// awaitFreeLane holds the loop while every worker has a lane, until the next check.
func (o *orchestrator) awaitFreeLane(ctx workflow.Context) {
	rest(ctx, o.untilCheck(ctx), "until the next check", func() bool { return o.openLanes() < o.workers || o.woken })
}

// forgetEndedLanes reports whether there were any. A lane that failed needs no
// mending: its jobs run on, or their leases expire.
func (o *orchestrator) forgetEndedLanes() bool {
	before := len(o.lanes)
	o.lanes = slices.DeleteFunc(o.lanes, func(l lane) bool { return l.done.IsReady() })
	return len(o.lanes) < before
}

// closeLanes ends the claiming. Jobs that are running go on.
func (o *orchestrator) closeLanes(ctx workflow.Context) {
	for _, l := range o.lanes {
		l.cancel()
	}
	await(ctx, func() bool { return o.openLanes() == 0 })
}
