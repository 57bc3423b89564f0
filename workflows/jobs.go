package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/queue"
)

// mostJobs keeps the loop well under Temporal's 2,000 pending activities. Past it, jobs run directly.
const mostJobs = 1000

// fetchJobs waits until FetchJobs ends, or something else calls for a check. The
// step then stays under way for the next turn, since it may have claimed jobs by then.
func (o *orchestrator) fetchJobs(ctx workflow.Context) (batch activities.FetchJobsResult) {
	if o.fetch == nil && len(o.Jobs) < mostJobs {
		o.Fetch.Wait = max(o.checkEvery(), checkInTrouble)
		options := once(o.describeFetch(), o.Fetch.Wait+workerSilence)
		o.fetch = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), steps.FetchJobs, o.Fetch)
	}
	fetch := o.fetch
	ready := func() bool {
		return o.checkNow || o.stopsNow() || fetch != nil && fetch.IsReady() || fetch == nil && len(o.Jobs) < mostJobs
	}
	o.resting = true
	if fetch != nil && o.checkEvery() >= o.Fetch.Wait { // The step's own end is the timer.
		await(ctx, ready)
	} else {
		awaitFor(ctx, o.untilCheck(ctx), "until the next check", ready)
	}
	o.resting = false
	if fetch == nil || fetch != o.fetch || !fetch.IsReady() {
		return batch
	}
	o.fetch = nil
	if err := fetch.Get(ctx, &batch); err != nil {
		o.backOff(ctx, "FetchJobs", err)
	} else {
		o.Fetch.Mark = batch.Mark
	}
	return batch
}

// fetchAgain has the next turn start another FetchJobs, as the last may be on a worker that has died.
func (o *orchestrator) fetchAgain(ctx workflow.Context) {
	last := o.fetch
	if last == nil {
		return
	}
	o.fetch = nil
	o.underWay.AddFuture(last, func(workflow.Future) {
		var batch activities.FetchJobsResult
		if last.Get(ctx, &batch) == nil {
			o.processJobs(ctx, batch.Jobs)
		}
	})
}

// describeFetch puts the queue's state on the web UI's timeline.
func (o *orchestrator) describeFetch() string {
	switch verdict := o.verdict(); verdict.Cause {
	case "":
		return "queue is " + string(verdict.State)
	case queue.Unchecked:
		return "queue is not checked yet"
	default:
		return "queue is " + string(verdict.State) + ": " + string(verdict.Cause)
	}
}

// processJobs runs each job on the worker that claimed it. It needs no heartbeat and no
// retry: the lease in PostgreSQL covers a worker's death, and the job's own backoff a failure.
func (o *orchestrator) processJobs(ctx workflow.Context, jobs []activities.Job) {
	for _, job := range jobs {
		options := once(markdownText(job.String()), job.Timeout+time.Minute)
		options.TaskQueue = WorkerTaskQueue(job.Worker)
		attempt := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), steps.ProcessJob, job)
		o.Jobs = append(o.Jobs, job)
		o.underWay.AddFuture(attempt, func(workflow.Future) { // The history shows how it ended.
			o.Jobs = slices.DeleteFunc(o.Jobs, func(running activities.Job) bool { return running == job })
		})
	}
}

// rejoinJobs shows in this run the jobs that outlasted the one before it.
func (o *orchestrator) rejoinJobs(ctx workflow.Context) {
	running := o.Jobs
	o.Jobs = nil
	o.processJobs(ctx, running)
}
