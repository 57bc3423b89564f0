package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// await blocks until the condition holds. It cannot fail, as both workflows run in a context that is never cancelled.
func await(ctx workflow.Context, condition func() bool) { _ = workflow.Await(ctx, condition) }

// awaitFor is await with a time limit.
func awaitFor(ctx workflow.Context, limit time.Duration, why string, condition func() bool) {
	if limit <= 0 || condition() {
		return
	}
	timerCtx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	timer := workflow.NewTimerWithOptions(timerCtx, limit, workflow.TimerOptions{Summary: why})
	await(ctx, func() bool { return timer.IsReady() || condition() })
}

// drain handles each unread signal of a name, without blocking.
func drain[T any](ctx workflow.Context, name string, handle func(T)) {
	for {
		var signal T
		if !workflow.GetSignalChannel(ctx, name).ReceiveAsync(&signal) {
			return
		}
		handle(signal)
	}
}
