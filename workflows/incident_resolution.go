package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
)

// resolutionGrace is how long an alert in flight may hold back its channel's resolution.
const resolutionGrace = 5 * time.Second

// resolve tells all the channels at once, so that a slow one delays no other.
func (i *incident) resolve(ctx workflow.Context) {
	if i.wakeUp.timer != nil {
		i.wakeUp.cancel()
	}
	i.show(ctx)
	pending := workflow.NewWaitGroup(ctx)
	for _, r := range i.Recipients {
		pending.Go(ctx, func(ctx workflow.Context) { i.resolveChannel(ctx, r) })
	}
	pending.Wait(ctx)
	i.show(ctx)
}

func (i *incident) resolveChannel(ctx workflow.Context, r *alert.Recipient) {
	if d := i.deliveryTo(r); d != nil {
		timer := workflow.TimerOptions{Summary: "Until the alert to " + string(r.Channel) + " is out"}
		if ended, _ := workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{Timeout: resolutionGrace, TimerOptions: timer}, d.ended); !ended {
			d.cancel()
		}
		i.collect(ctx, d)
	}
	if !r.MayKnow {
		return
	}
	routes := r.Told
	if len(routes) == 0 {
		routes = []alert.Route{{}}
	}
	// Each destination gets the resolution from the worker that alerted it, which has its URL.
	// If that worker has gone, any other sends it to wherever the channel leads now.
	r.Failed = false
	var reached []string
	for _, route := range slices.Backward(routes) {
		if slices.Contains(reached, route.Digest) {
			continue
		}
		var went alert.Route
		resolve := func(worker string) error {
			return i.send(ctx, r, worker, "Resolution to "+string(r.Channel), alert.ResolutionAttempts).Get(ctx, &went)
		}
		err := resolve(route.Worker)
		for notPickedUp(err) && len(reached) == 0 {
			err = resolve("")
		}
		if err == nil {
			reached = append(reached, went.Digest)
			continue
		}
		r.Failed = true
		workflow.GetLogger(ctx).Error("resolution not delivered; close the alert by hand",
			"channel", r.Channel, "incident", i.key, "queue", i.queue, "error", err)
	}
}
