package workflows

import (
	"cmp"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/text"
)

// listen never blocks in Receive, where it could be handed a signal just as the run ends.
func (o *orchestrator) listen(ctx workflow.Context) {
	unread := func(name string) bool { return workflow.GetSignalChannel(ctx, name).Len() > 0 }
	for {
		await(ctx, func() bool { return unread(SignalControl) || unread(SignalReport) || unread(SignalProgress) })
		o.readSignals(ctx)
	}
}

// readSignals only changes what is carried; the loop acts on it.
func (o *orchestrator) readSignals(ctx workflow.Context) {
	drain(ctx, SignalControl, func(control Control) { o.obey(ctx, control) })
	drain(ctx, SignalProgress, o.noteProgress)
	drain(ctx, SignalReport, func(report Report) {
		if o.Sight.heard(report, workflow.Now(ctx)) {
			o.woken = true
		}
	})
}

func drain[T any](ctx workflow.Context, name string, handle func(T)) {
	for {
		var signal T
		if !workflow.GetSignalChannel(ctx, name).ReceiveAsync(&signal) {
			return
		}
		handle(signal)
	}
}

func (o *orchestrator) obey(ctx workflow.Context, control Control) {
	switch action := Action(strings.ToLower(strings.TrimSpace(string(control.Action)))); action {
	case ActionWake:
	case ActionStart, ActionStop:
		o.Stopping = action == ActionStop
	case ActionPause, ActionResume:
		o.Pause = new(action == ActionPause)
	case ActionAck:
		if o.Incident != nil {
			o.Incident.Ack = cmp.Or(text.Trim(strings.TrimSpace(control.By), 200), "someone, by signal")
		}
	case ActionAccept:
		o.acceptMove()
	case ActionRollOver:
		o.rollOver = true
	default:
		workflow.GetLogger(ctx).Warn("ignored a control signal: its action is not one of pause, resume, wake, ack, accept and stop")
		return
	}
	o.woken = true
}

// acceptMove remembers the table that a worker has found in place of the old one.
func (o *orchestrator) acceptMove() {
	moved := func(s sighting) bool { return s.Verdict.Moved() }
	if i := slices.IndexFunc(o.Sight.Troubled, moved); i >= 0 {
		o.Identity = o.Sight.Troubled[i].Verdict.Identity
		o.Sight.Troubled = slices.DeleteFunc(o.Sight.Troubled, moved)
	}
}
