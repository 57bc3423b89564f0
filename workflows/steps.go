package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// Workers check every second and signal any change, so the loop's own checks can be
// minutes apart and cost no time to alert. Each step is a billed action.
const (
	checkWhenHealthy = 2 * time.Minute
	checkInTrouble   = 40 * time.Second
	checkInDoubt     = 10 * time.Second

	// handOutLimit keeps a step that no worker is handed from holding the loop for ever.
	handOutLimit = 10 * time.Second
	// workerSilence is how soon a check on a dead worker is given up.
	workerSilence = 6 * time.Second
)

var errWorkerLeft = errors.New("the worker that answered is stopping")

// steps names the activities.
var steps *activities.Activities

// once is for activities that the loop itself comes back to.
func once(summary string, limit time.Duration) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary: summary, ScheduleToStartTimeout: handOutLimit, StartToCloseTimeout: limit,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}
}

// backOff keeps a step that keeps failing from spinning the loop.
func (o *orchestrator) backOff(ctx workflow.Context, step string, err error) {
	workflow.GetLogger(ctx).Warn(step+" did not complete, and will be tried again", "error", err)
	rest(ctx, time.Second, "before trying again", func() bool { return o.Stopping })
}

func (o *orchestrator) nextCheck() time.Time {
	worst := o.Verdicts.worst()
	switch {
	case worst.Healthy() && o.Incident != nil:
		return o.Verdicts.HealthySince.Add(alert.HealthNeeded)
	case worst.Healthy() && o.Pause == nil && o.Started:
		return o.checkedAt.Add(checkWhenHealthy)
	case o.Verdicts.Latest.Healthy():
		// An order is pending, or the worker in trouble may have gone.
		return o.checkedAt.Add(checkInDoubt)
	default:
		return o.checkedAt.Add(checkInTrouble)
	}
}

func (o *orchestrator) untilCheck(ctx workflow.Context) time.Duration {
	if o.settling || o.woken {
		return 0
	}
	return max(o.nextCheck().Sub(workflow.Now(ctx)), 0)
}

func (o *orchestrator) checkIsDue(ctx workflow.Context) bool { return o.untilCheck(ctx) == 0 }

// fetchJobs waits for jobs until the next check. If news wants that check now, it
// is skipped: no job waits for it.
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

// canaryCheck returns the worst verdict among the workers. Trouble that a worker
// reported a while ago is checked on that worker, which may have gone since.
func (o *orchestrator) canaryCheck(ctx workflow.Context) queue.Verdict {
	for {
		worker := cmp.Or(o.newcomer, o.Verdicts.unconfirmed(workflow.Now(ctx)))
		o.newcomer = ""
		result := o.runCheck(ctx, worker)
		if worker == "" || result.Verdict.Cause != queue.Unchecked {
			return o.takeIn(ctx, result)
		}
		o.Verdicts.forget(func(w troubledWorker) bool { return w.Verdict.Worker == worker })
	}
}

// runCheck runs CanaryCheck on the named worker, or else on any.
func (o *orchestrator) runCheck(ctx workflow.Context, worker string) (result activities.CanaryCheckResult) {
	options := once("check the queue", 2*time.Minute)
	options.HeartbeatTimeout = workerSilence
	if worker == "" {
		options.RetryPolicy.MaximumAttempts = 2 // The first may go to a worker that is just stopping.
	} else {
		options.Summary, options.TaskQueue, options.ScheduleToStartTimeout = "check "+markdownText(worker), WorkerTaskQueue(worker), workerSilence
	}
	in := activities.CanaryCheckInput{Identity: o.Identity}
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), steps.CanaryCheck, in).Get(ctx, &result)
	if err == nil && slices.Contains(o.left, result.Verdict.Worker) {
		err = errWorkerLeft // Its trouble would outlive it.
	}
	if err != nil {
		if worker == "" {
			o.backOff(ctx, "CanaryCheck", err)
		}
		result.Verdict, result.Policy = o.Verdicts.unchecked(workflow.Now(ctx)), o.Policy
	}
	return result
}

func (o *orchestrator) takeIn(ctx workflow.Context, result activities.CanaryCheckResult) queue.Verdict {
	o.checkedAt, o.Policy = workflow.Now(ctx), result.Policy
	// A lost check is made again at once, until that is an incident itself.
	o.settling = result.Verdict.Cause == queue.Unchecked && (result.Verdict.InGrace || o.v1)
	o.learn(result.Verdict, result.Incident)
	o.Verdicts.checked(result.Verdict, o.checkedAt)
	return o.Verdicts.worst()
}

// learn remembers the table that a worker has found, unless it may be a copy.
func (o *orchestrator) learn(verdict queue.Verdict, proposed *alert.Incident) {
	if found := verdict.Identity; found.Database != "" && found.Differs(o.Identity) == "" && !verdict.Moved() {
		o.Identity = found
	}
	if proposed != nil {
		o.proposed = proposed
	}
}
