package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/queue"
)

// listen handles signals, and the ends of the steps under way, as they come. It never
// blocks in Receive, where it could take a signal just as the run ends, and lose it.
func (o *orchestrator) listen(ctx workflow.Context) {
	unread := func(name string) bool { return workflow.GetSignalChannel(ctx, name).Len() > 0 }
	for {
		await(ctx, func() bool { return unread(queue.SignalControl) || unread(SignalReport) || o.underWay.HasPending() })
		for o.underWay.HasPending() {
			o.underWay.Select(ctx)
		}
		o.readSignals(ctx)
		o.show(ctx) // Workers act on the memo, so it does not wait for a step either.
	}
}

// readSignals only changes the state; the loop acts on it.
func (o *orchestrator) readSignals(ctx workflow.Context) {
	drain(ctx, SignalReport, func(report activities.Report) {
		o.hear(report)
		o.checkNow = true
	})
	drain(ctx, queue.SignalControl, func(control queue.Control) { o.obey(ctx, control) })
}
