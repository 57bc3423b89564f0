package jobs

import (
	"errors"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// The causes with which a handler's context ends.
var (
	ErrTimedOut  = errors.New("the job timed out")
	ErrCancelled = errors.New("the job was cancelled")
	ErrLeaseLost = jobctx.ErrLeaseLost
	ErrShutdown  = errors.New("the worker is shutting down")
)

// ErrPermanent is in the chain of every error made by [Permanent].
var ErrPermanent = errors.New("permanent failure")

// Permanent marks a failure that no retry can mend. The job becomes dead.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrPermanent, err)
}

// A SnoozeError is what [Snooze] returns.
type SnoozeError struct{ For time.Duration }

// Snooze puts the job off for a while without using up an attempt.
func Snooze(d time.Duration) error { return &SnoozeError{For: d} }

func (e *SnoozeError) Error() string { return "snoozed for " + e.For.String() }

// A RetryAfterError is what [RetryAfter] returns.
type RetryAfterError struct {
	Err   error
	After time.Duration
}

// RetryAfter fails the attempt and replaces the backoff before the next one.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &RetryAfterError{Err: err, After: d}
}

func (e *RetryAfterError) Error() string { return e.Err.Error() }
func (e *RetryAfterError) Unwrap() error { return e.Err }

// An UnavailableError is what [Unavailable] returns.
type UnavailableError struct {
	Err error
	// Suspected means that the job itself may be to blame, as with a gateway
	// error. It costs no attempt only the first few times.
	Suspected bool
}

// Unavailable says that the service behind the handler is down, so the job is
// not at fault. It costs no attempt: the worker holds back that handler's jobs,
// tries one every few seconds, and raises an incident if the outage lasts.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return &UnavailableError{Err: err}
}

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// A ThrottledError is what [Throttled] returns.
type ThrottledError struct {
	Err error
	For time.Duration
}

// Throttled says that the service behind the handler wants fewer jobs, as HTTP's
// 429 does. The worker gives the handler none for d, or for a time of its own
// choosing if d is zero. One such answer alone holds other jobs back for 8 s at most.
// It costs no attempt, unless the same job is throttled again and again while others succeed.
func Throttled(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &ThrottledError{Err: err, For: d}
}

func (e *ThrottledError) Error() string { return e.Err.Error() }
func (e *ThrottledError) Unwrap() error { return e.Err }
