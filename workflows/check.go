package workflows

import (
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
	// uncheckedGrace is how long CanaryCheck may fail to run, as during a deploy.
	uncheckedGrace = time.Minute
)

func (o *orchestrator) checkEvery() time.Duration {
	healthy := o.verdict().Healthy()
	switch {
	case healthy && o.Record.Open() == nil && len(o.Orders) == 0:
		return checkWhenHealthy
	case healthy || o.Latest.Healthy() || len(o.Orders) > 0:
		return alert.HealthNeeded
	default:
		return checkInTrouble
	}
}

func (o *orchestrator) untilCheck(ctx workflow.Context) time.Duration {
	if o.checkNow {
		return 0
	}
	since := o.checkedAt
	// Checks on the way must not put off the one that resolves the incident.
	if open := o.Record.Open(); open != nil {
		if health := open.Last(alert.EventHealth); health.Healthy && since.Sub(health.At) < alert.HealthNeeded && health.At.Before(since) {
			since = health.At
		}
	}
	return max(since.Add(o.checkEvery()).Sub(workflow.Now(ctx)), 0)
}

func (o *orchestrator) checkIsDue(ctx workflow.Context) bool { return o.untilCheck(ctx) == 0 }

// verdict is the worst among the workers', since trouble such as blindness can belong to one of them.
func (o *orchestrator) verdict() queue.Verdict {
	switch {
	case len(o.Troubled) > 0:
		return queue.Worst(o.Troubled[0], o.Troubled[1:]...)
	case o.Latest.State == "":
		return queue.Verdict{State: queue.Unverified, Cause: queue.Unchecked, Summary: "No check has run yet.", InGrace: true}
	default:
		return o.Latest
	}
}

// canaryCheck runs on the worker in the worst trouble, which may have gone since it said so, or else on any.
func (o *orchestrator) canaryCheck(ctx workflow.Context) {
	options := once("check the queue", workerSilence)
	var worker string
	if len(o.Troubled) > 0 {
		worker = o.verdict().Worker
		options.Summary = "check " + markdownText(worker)
		options.TaskQueue = WorkerTaskQueue(worker)
		options.ScheduleToStartTimeout = workerSilence / 2
	}
	in := activities.CanaryCheckInput{Identity: o.Identity, Record: o.Record, OthersInTrouble: len(o.Troubled) > 1}
	var report activities.Report
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), steps.CanaryCheck, in).Get(ctx, &report)
	o.checkedAt = workflow.Now(ctx)
	switch {
	case err == nil:
		o.hear(report)
		o.Latest = report.Verdict
		o.Stopping = o.Stopping || report.StopAsked && len(o.Orders) == 0
		// Any trouble that is left is another worker's, which is asked next.
		o.checkNow = o.checkNow || report.Verdict.Healthy() && len(o.Troubled) > 0
	case worker != "":
		o.forget(worker)
		o.checkNow = true
	default:
		o.noteUnchecked(ctx, err)
	}
}

// hear takes in a worker's report. It remembers the table that the worker has found, unless that may be a copy.
func (o *orchestrator) hear(report activities.Report) {
	verdict := report.Verdict
	o.Record.Merge(report.Record)
	if found := verdict.Identity; found.Database != "" && found.Differs(o.Identity) == "" && !verdict.Moved() {
		o.Identity = found
	}
	known := slices.IndexFunc(o.Troubled, func(v queue.Verdict) bool { return v.Worker == verdict.Worker })
	switch {
	case verdict.Healthy() || report.Leaving:
		o.forget(verdict.Worker)
	case known >= 0:
		o.Troubled[known] = verdict
	default:
		o.Troubled = append(o.Troubled, verdict)
	}
}

func (o *orchestrator) forget(worker string) {
	o.Troubled = slices.DeleteFunc(o.Troubled, func(v queue.Verdict) bool { return v.Worker == worker })
}

// noteUnchecked has the check tried again at once, until its failure is an incident itself.
func (o *orchestrator) noteUnchecked(ctx workflow.Context, err error) {
	since := o.checkedAt
	if o.Latest.Cause == queue.Unchecked && o.Latest.Worker == "" {
		since = o.Latest.Since
	}
	o.Latest = queue.Verdict{
		State: queue.Unverified, Cause: queue.Unchecked, Since: since, InGrace: o.checkedAt.Sub(since) < uncheckedGrace,
		Role: o.Latest.Role, Table: o.Latest.Table,
		Summary: "CanaryCheck does not run to its end, so the queue is not known to be healthy.",
		Fix:     "Look in the workers' logs for crashes or restarts.",
	}
	if o.Record.Open() == nil {
		o.Record.Trouble(o.Latest, o.checkedAt)
	}
	o.checkNow = o.checkNow || o.Latest.InGrace
	o.backOff(ctx, "CanaryCheck", err)
}
