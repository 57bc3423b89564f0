package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
)

const (
	// A round of attempts takes about four minutes. When one fails, the next
	// tier is brought forward and another round follows after a pause.
	alertAttempts = 10
	alertPause    = time.Minute
	// The resolution is tried for about an hour.
	resolutionAttempts = 60
	// resolutionGrace is how long an alert in flight may hold back its channel's resolution.
	resolutionGrace = 5 * time.Second
)

// A delivery is one firing message on its way to one channel.
type delivery struct {
	to     *recipient
	why    reason
	result workflow.Future
	cancel workflow.CancelFunc
}

func (d *delivery) ended() bool { return d.result.IsReady() }

// startDeliveries sends what is owed. A channel has one message in flight at a
// time, so that its messages arrive in order.
func (i *incident) startDeliveries(ctx workflow.Context) {
	for _, r := range i.Recipients {
		if r.Owed == "" || i.deliveryTo(r) != nil || workflow.Now(ctx).Before(r.NotBefore) {
			continue
		}
		why := r.Owed
		r.Owed = ""
		if !i.addressed(r) && why != reasonRefresh {
			r.Heard = nil // It is told afresh if a verdict is for it again.
			continue
		}
		news := i.news()
		r.Heard = append(slices.DeleteFunc(r.Heard, func(heard string) bool { return heard == news }), news)

		deliveryCtx, cancel := workflow.WithCancel(ctx)
		summary := fmt.Sprintf("Tier %d %s to %s: %s", r.Tier, why, r.Channel, i.verdict.State)
		result := i.alert(deliveryCtx, r, summary, alertAttempts)
		i.deliveries = append(i.deliveries, &delivery{to: r, why: why, result: result, cancel: cancel})
	}
}

func (i *incident) alert(ctx workflow.Context, r *recipient, summary string, attempts int32) workflow.Future {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: alert.Timeout + 5*time.Second,
		// An attempt under way may still arrive, so nothing may overtake it.
		WaitForCancellation: true,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: time.Second, BackoffCoefficient: 2, MaximumInterval: alertPause, MaximumAttempts: attempts,
		},
	})
	var alerter *activities.Alerter
	return workflow.ExecuteActivity(ctx, alerter.Alert, activities.AlertInput{
		Channel: r.Channel,
		Message: alert.Message{
			Incident: i.key, Queue: i.queue, Verdict: i.verdict, OpenedAt: i.OpenedAt,
			Tier: r.Tier, AckedBy: i.AckedBy, Sequence: r.Delivered, Resolution: i.resolution,
		},
	})
}

func (i *incident) deliveryTo(r *recipient) *delivery {
	for _, d := range i.deliveries {
		if d.to == r {
			return d
		}
	}
	return nil
}

func (i *incident) collectDeliveries(ctx workflow.Context) {
	for _, d := range slices.Clone(i.deliveries) {
		if d.ended() {
			i.collect(ctx, d)
		}
	}
}

// collect waits for a delivery to end and notes the outcome.
func (i *incident) collect(ctx workflow.Context, d *delivery) {
	err, r := d.result.Get(ctx, nil), d.to
	i.deliveries = slices.DeleteFunc(i.deliveries, func(other *delivery) bool { return other == d })

	var failure *temporal.ApplicationError
	explained := errors.As(err, &failure)
	r.MayKnow = r.MayKnow || !explained || failure.Type() != activities.AlertRefused
	switch {
	case err == nil:
		r.Delivered++
		r.Failed = false
		return
	case temporal.IsCanceledError(err):
		r.Owed = cmp.Or(r.Owed, d.why)
		return
	case !explained:
		r.Owed, r.NotBefore = cmp.Or(r.Owed, d.why), workflow.Now(ctx).Add(alertPause)
	case !failure.NonRetryable():
		r.Owed, r.NotBefore = cmp.Or(r.Owed, d.why), workflow.Now(ctx).Add(max(alertPause, failure.NextRetryDelay()))
	}
	r.Failed = true
	// If no channel works, the log is all there is.
	workflow.GetLogger(ctx).Error("alert not delivered", "channel", r.Channel, "incident", i.key, "queue", i.queue,
		"state", i.verdict.State, "summary", i.verdict.Summary, "error", err)
}

// recallDeliveries ends every delivery. What did not arrive stays owed.
func (i *incident) recallDeliveries(ctx workflow.Context) {
	for _, d := range i.deliveries {
		d.cancel()
	}
	for len(i.deliveries) > 0 {
		i.collect(ctx, i.deliveries[0])
	}
}

// recallRetired stops trying the channels that the policy has dropped.
func (i *incident) recallRetired() {
	for _, d := range i.deliveries {
		if i.policy.TierOf(d.to.Channel) == 0 {
			d.cancel()
		}
	}
}

// resolve tells each channel apart from the others, so that none holds one back.
func (i *incident) resolve(ctx workflow.Context) {
	i.wakeUp.cancel()
	i.show(ctx)
	pending := workflow.NewWaitGroup(ctx)
	for _, r := range i.Recipients {
		pending.Go(ctx, func(ctx workflow.Context) { i.resolveChannel(ctx, r) })
	}
	pending.Wait(ctx)
	i.show(ctx)
}

func (i *incident) resolveChannel(ctx workflow.Context, r *recipient) {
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
	err := i.alert(ctx, r, "Resolution to "+string(r.Channel), resolutionAttempts).Get(ctx, nil)
	if r.Failed = err != nil; r.Failed {
		workflow.GetLogger(ctx).Error("resolution not delivered; close the alert by hand",
			"channel", r.Channel, "incident", i.key, "queue", i.queue, "error", err)
	}
}
