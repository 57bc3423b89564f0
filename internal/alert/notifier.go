// Package alert tells people of trouble. A [Record] holds a queue's incidents, [Incident.Plan] says
// who is owed a message and when, and a [Keeper] sends it through a channel: one small file for each
// service, behind [Notifier]. No error or log line of this package holds a URL, a key or a server's reply.
package alert

import (
	"context"
	"errors"
	"time"
)

// Timeout bounds one attempt at a delivery.
const Timeout = 10 * time.Second

// A Notifier makes one attempt at a delivery. Its errors are worth a retry
// unless they wrap [ErrPermanent].
type Notifier interface {
	Notify(ctx context.Context, m Message) error
}

// ErrPermanent marks a failure that sending again cannot fix.
var ErrPermanent = errors.New("permanent failure")

// A BusyError is a failure whose server said when to come back.
type BusyError struct {
	Reason     string
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Reason + "; retry after " + e.RetryAfter.String() }
