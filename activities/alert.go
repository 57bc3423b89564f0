package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/canaryq/canaryq/internal/alert"
)

// The types of Alert's errors.
const (
	// AlertRefused means that the channel took no attempt at the message.
	AlertRefused = "AlertRefused"
	// AlertFailed leaves open whether the message arrived.
	AlertFailed = "AlertFailed"
)

// An Alerter holds the Alert activity. It has no database, so it can report the loss of one.
type Alerter struct {
	Channels *alert.Set
	// Delivered, if set, hears the outcome of each attempt.
	Delivered func(channel string, ok bool)
	// SentDirectly, if set, reports whether this worker has yet to hand the incident back to Temporal.
	SentDirectly func(key string) bool
}

// AlertInput is one message for one channel.
type AlertInput struct {
	Channel alert.Name    `json:"channel"`
	Message alert.Message `json:"message"`
}

// Alert makes one attempt at a delivery, and tells Temporal whether and when to make another.
func (a *Alerter) Alert(ctx context.Context, in AlertInput) error {
	if a.SentDirectly != nil && a.SentDirectly(in.Message.Incident) {
		return temporal.NewApplicationError("the worker is handing this incident back, and may have sent the message", AlertFailed)
	}
	err := a.Channels.Notify(ctx, in.Channel, in.Message)
	if a.Delivered != nil {
		a.Delivered(string(in.Channel), err == nil)
	}
	if err == nil {
		return nil
	}
	// No Cause: history would keep the text of every wrapped error.
	options := temporal.ApplicationErrorOptions{NonRetryable: errors.Is(err, alert.ErrPermanent)}
	if busy, ok := errors.AsType[*alert.BusyError](err); ok {
		options.NextRetryDelay = busy.RetryAfter
	}
	errorType := AlertFailed
	if options.NonRetryable && activity.GetInfo(ctx).Attempt == 1 {
		errorType = AlertRefused
	}
	return temporal.NewApplicationErrorWithOptions(string(in.Channel)+": "+err.Error(), errorType, options)
}
