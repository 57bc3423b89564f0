package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/queue"
)

const (
	// How often sight is checked. From proven idleness FetchJobs returns at once
	// if a poll finds anything wrong, so a long wait costs no time to alert.
	checkWhenIdle    = 30 * time.Second
	checkWhenBusy    = 5 * time.Second
	checkWhenInDoubt = 2 * time.Second

	pingEvery = 15 * time.Second
	// laneSettle is about how long a lane takes to start and claim.
	laneSettle = 250 * time.Millisecond
	// workerSilence is how soon an activity on a dead worker is given up.
	workerSilence = 6 * time.Second
	// A step that no worker is handed would otherwise hold the loop for ever, in its last state.
	handOutLimit = 10 * time.Second
)

// steps names the activities.
var steps *activities.Activities

// once is for activities that the loop itself comes back to.
func once(summary string, limit time.Duration) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary: summary, ScheduleToStartTimeout: handOutLimit, StartToCloseTimeout: limit, HeartbeatTimeout: workerSilence,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}
}

// backOff keeps a step that keeps failing from spinning the loop.
func (o *orchestrator) backOff(ctx workflow.Context, step string, err error) {
	workflow.GetLogger(ctx).Warn(step+" did not complete, and will be tried again", "error", err)
	rest(ctx, time.Second, "before trying again", func() bool { return o.Stopping })
}

func (o *orchestrator) checkEvery() time.Duration {
	switch state := o.Verdicts.worst().State; {
	case o.Incident != nil || !state.Healthy():
		return checkWhenInDoubt
	case state == queue.Working || o.openLanes() > 0:
		return checkWhenBusy
	default:
		return checkWhenIdle
	}
}

func (o *orchestrator) untilCheck(ctx workflow.Context) time.Duration {
	if o.settling || o.woken {
		return 0
	}
	return max(o.checkedAt.Add(o.checkEvery()).Sub(workflow.Now(ctx)), 0)
}

func (o *orchestrator) checkIsDue(ctx workflow.Context) bool { return o.untilCheck(ctx) == 0 }

// fetchJobs gives way to any signal. Nothing is lost by that, as a fetch claims nothing.
func (o *orchestrator) fetchJobs(ctx workflow.Context) activities.FetchJobsResult {
	o.settling, o.woken = o.settling || o.woken, false
	in := activities.FetchJobsInput{State: o.Verdicts.worst().State, Wait: o.untilCheck(ctx)}
	laneEnded := o.forgetEndedLanes()
	switch open := o.openLanes(); {
	case open >= o.workers:
		in.Wait = 0
	case open > 0 && !laneEnded:
		in.Settle = laneSettle
	case open == 0 && o.checkEvery() == checkWhenIdle && !o.settling:
		in.Wait = checkWhenIdle
	}
	if now := workflow.Now(ctx); in.State.Healthy() && o.Incident == nil && now.Sub(o.PingedAt) >= pingEvery {
		in.Ping, o.PingedAt = true, now
	}

	fetchCtx, cancel := workflow.WithCancel(workflow.WithActivityOptions(ctx, once(o.describeFetch(), in.Wait+time.Minute)))
	defer cancel()
	fetch := workflow.ExecuteActivity(fetchCtx, steps.FetchJobs, in)
	// A fetch that does not wait is let finish, or a flood of signals would starve the queue.
	await(ctx, func() bool { return fetch.IsReady() || o.Stopping || o.woken && in.Wait > 0 })

	var due activities.FetchJobsResult
	if fetch.IsReady() {
		if err := fetch.Get(ctx, &due); err != nil {
			o.backOff(ctx, "FetchJobs", err)
		}
	}
	return due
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

// canaryCheck returns the worst recent verdict among the workers.
func (o *orchestrator) canaryCheck(ctx workflow.Context) queue.Verdict {
	var result activities.CanaryCheckResult
	in := activities.CanaryCheckInput{Identity: o.Identity}
	checkCtx := workflow.WithActivityOptions(ctx, once("prove sight", 2*time.Minute))
	err := workflow.ExecuteActivity(checkCtx, steps.CanaryCheck, in).Get(ctx, &result)
	if err != nil {
		o.backOff(ctx, "CanaryCheck", err)
		result.Verdict, result.Policy = o.Verdicts.unchecked(workflow.Now(ctx)), o.Policy
	}
	o.checkedAt, o.settling, o.Policy = workflow.Now(ctx), err != nil, result.Policy
	if identity := result.Verdict.Identity; identity.Database != "" && identity.Differs(o.Identity) == "" {
		o.Identity = identity
	}
	o.Verdicts.checked(result.Verdict, o.checkedAt)
	return o.Verdicts.worst()
}

// recordPause leaves the order pending if the database does not take it.
func (o *orchestrator) recordPause(ctx workflow.Context) {
	asked := o.Pause
	if asked == nil {
		return
	}
	summary := "resume"
	if *asked {
		summary = "pause"
	}
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, once(summary, workerSilence)), steps.RecordPause, *asked).Get(ctx, nil)
	if err == nil && o.Pause == asked {
		o.Pause, o.settling = nil, true
	}
}
