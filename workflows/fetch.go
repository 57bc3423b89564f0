package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/queue"
)

// fetchJobs waits for jobs until the next check is due. If that is now, the step is
// skipped, which delays no job: workers claim without it.
func (o *orchestrator) fetchJobs(ctx workflow.Context) (found activities.FetchJobsResult) {
	if wait := o.untilCheck(ctx); wait > 0 {
		o.runFetch(ctx, wait, func(done workflow.Future) error { return done.Get(ctx, &found) })
	}
	return found
}

// runFetch gives way to any signal. Nothing is lost by that, as a fetch claims nothing.
func (o *orchestrator) runFetch(ctx workflow.Context, wait time.Duration, read func(workflow.Future) error) {
	fetchCtx, cancel := workflow.WithCancel(workflow.WithActivityOptions(ctx, once(o.describeFetch(), wait+workerSilence)))
	defer cancel()
	fetch := workflow.ExecuteActivity(fetchCtx, steps.FetchJobs, activities.FetchJobsInput{Wait: wait})
	await(ctx, func() bool { return fetch.IsReady() || o.Stopping || o.woken && wait > 0 })
	if fetch.IsReady() {
		if err := read(fetch); err != nil {
			o.backOff(ctx, "FetchJobs", err)
		}
	}
}

// describeFetch puts the queue's state on the web UI's timeline.
func (o *orchestrator) describeFetch() string {
	switch verdict := o.Verdicts.worst(); verdict.Cause {
	case "":
		return "queue is " + string(verdict.State)
	case queue.Unchecked:
		return "queue is not checked yet"
	default:
		return "queue is " + string(verdict.State) + ": " + string(verdict.Cause)
	}
}
