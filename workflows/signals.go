package workflows

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// listen handles signals as they come. It never blocks in Receive, where it could take one just as the run ends, and lose it.
func (o *orchestrator) listen(ctx workflow.Context) {
	unread := func(name string) bool { return workflow.GetSignalChannel(ctx, name).Len() > 0 }
	for {
		await(ctx, func() bool {
			return unread(queue.SignalControl) || unread(SignalReport) || unread(SignalProgress) || !o.v1 && (unread(SignalJobs) || unread(signalResolved))
		})
		o.readSignals(ctx)
		if !o.v1 {
			drain(ctx, SignalJobs, func(found activities.FetchJobsResult) { o.processJobs(ctx, found) })
			o.show(ctx) // Workers act on the memo, so it does not wait for a step either.
		}
	}
}

// readSignals only changes what is carried; the loop acts on it.
func (o *orchestrator) readSignals(ctx workflow.Context) {
	drain(ctx, queue.SignalControl, func(control queue.Control) { o.obey(ctx, control) })
	drain(ctx, SignalProgress, o.noteProgress)
	drain(ctx, signalResolved, o.noteResolved)
	drain(ctx, SignalReport, func(report Report) { o.noteReport(report, workflow.Now(ctx)) })
}

func (o *orchestrator) noteReport(report Report, now time.Time) {
	troubled := len(o.Verdicts.Troubled)
	if o.Verdicts.heard(report, now) {
		o.woken = true
	}
	if o.v1 {
		return
	}
	o.learn(report.Verdict, report.Incident)
	if report.Leaving {
		o.left = append(o.left, report.Verdict.Worker)
	}
	if o.Incident != nil && len(o.Verdicts.Troubled) > troubled {
		o.newcomer = report.Verdict.Worker
	}
}

// longestName bounds, in bytes, the name of whoever gives an order.
const longestName = 200

func (o *orchestrator) obey(ctx workflow.Context, control queue.Control) {
	by := text.Trim(strings.TrimSpace(control.By), longestName)
	switch action := queue.Action(strings.ToLower(strings.TrimSpace(string(control.Action)))); action {
	case queue.ActionWake:
	case queue.ActionStart, queue.ActionStop:
		o.Stopping = action == queue.ActionStop || o.cancelled
	case queue.ActionPause, queue.ActionResume:
		o.Pause, o.PausedBy = new(action == queue.ActionPause), by
	case queue.ActionAck:
		if o.Incident != nil {
			o.Incident.Ack = cmp.Or(by, "someone, by signal")
		}
	case queue.ActionAccept:
		o.acceptMove()
	case queue.ActionRollOver:
		o.rollOver = true
	default:
		workflow.GetLogger(ctx).Warn("ignored a control signal: its action is not one of pause, resume, wake, ack, accept and stop")
		return
	}
	o.woken = true
}

// acceptMove remembers the table that a worker has found in place of the old one.
func (o *orchestrator) acceptMove() {
	moved := func(s troubledWorker) bool { return s.Verdict.Moved() }
	if i := slices.IndexFunc(o.Verdicts.Troubled, moved); i >= 0 {
		o.Identity = o.Verdicts.Troubled[i].Verdict.Identity
		o.Verdicts.forget(moved)
	}
}
