package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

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
)

var errWorkerLeft = errors.New("the worker that answered is stopping")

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

// canaryCheck returns the worst verdict among the workers. Trouble that a worker
// reported a while ago is checked on that worker, which may have gone since.
func (o *orchestrator) canaryCheck(ctx workflow.Context) queue.Verdict {
	for {
		worker := cmp.Or(o.newcomer, o.Verdicts.unconfirmed(workflow.Now(ctx)))
		o.newcomer = ""
		result := o.runCheck(ctx, worker)
		if worker == "" || result.Verdict.Cause != queue.Unchecked {
			return o.noteCheck(ctx, result)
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

func (o *orchestrator) noteCheck(ctx workflow.Context, result activities.CanaryCheckResult) queue.Verdict {
	o.checkedAt, o.Policy = workflow.Now(ctx), result.Policy
	// A check that did not run is tried again at once, until that failure is an incident itself.
	o.settling = result.Verdict.Cause == queue.Unchecked && (result.Verdict.InGrace || o.v1)
	o.learn(result.Verdict, result.Incident)
	o.Verdicts.checked(result.Verdict, o.checkedAt)
	return o.Verdicts.worst()
}

// learn remembers the table that a worker has found, unless it may be a copy, and the incident that it proposes.
func (o *orchestrator) learn(verdict queue.Verdict, proposed *alert.Incident) {
	if found := verdict.Identity; found.Database != "" && found.Differs(o.Identity) == "" && !verdict.Moved() {
		o.Identity = found
	}
	if proposed != nil {
		o.proposed = proposed
	}
}
