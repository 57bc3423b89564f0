package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/canaryq/canaryq/internal/alert"
)

// The types of Alert's errors.
const (
	// AlertRefused means that the channel refused the first attempt, so it has no alert to resolve.
	AlertRefused = "AlertRefused"
	// AlertFailed leaves open whether the message arrived.
	AlertFailed = "AlertFailed"
)

// An Alerter holds the Alert activity. It has no database, so it can report the loss of one.
type Alerter struct {
	Channels *alert.Set
	// OfQueue has the channels of the queues that do not use Channels.
	OfQueue map[string]*alert.Set
	// Delivered, if set, hears the outcome of each attempt.
	Delivered func(in AlertInput, ok bool)
	// SentDirectly, if set, reports whether this worker has yet to hand the incident back to Temporal.
	SentDirectly func(alert.Message) bool
}

// AlertInput is one message for one channel.
type AlertInput struct {
	Channel alert.Name    `json:"channel"`
	Message alert.Message `json:"message"`
}

// searchAttempts is how often an alert is retried, in the hope of reaching a worker
// that has its channel, before the channel counts as removed.
const searchAttempts = 20

// Alert makes one attempt at a delivery, and returns its route. If it
// fails, it tells Temporal whether and when to make another.
func (a *Alerter) Alert(ctx context.Context, in AlertInput) (alert.Route, error) {
	if a.SentDirectly != nil && a.SentDirectly(in.Message) {
		return alert.Route{}, temporal.NewApplicationError("the worker is handing this incident back, and may have sent the message", AlertFailed)
	}
	channels := cmp.Or(a.OfQueue[in.Message.Queue], a.Channels)
	err := channels.Notify(ctx, in.Channel, in.Message)
	attempt, absent := activity.GetInfo(ctx).Attempt, errors.Is(err, alert.ErrNotConfigured)
	if a.Delivered != nil && !absent {
		a.Delivered(in, err == nil)
	}
	if err == nil {
		return channels.Policy().Route(in.Channel), nil
	}
	// No Cause: history would keep the text of every wrapped error.
	options := temporal.ApplicationErrorOptions{NonRetryable: errors.Is(err, alert.ErrPermanent) || absent && attempt >= searchAttempts}
	if busy, ok := errors.AsType[*alert.BusyError](err); ok {
		options.NextRetryDelay = busy.RetryAfter
	} else if absent {
		options.NextRetryDelay = time.Second
	}
	errorType := AlertFailed
	if options.NonRetryable && attempt == 1 {
		errorType = AlertRefused
	}
	return alert.Route{}, temporal.NewApplicationErrorWithOptions(string(in.Channel)+": "+err.Error(), errorType, options)
}
