package rules

import (
	"errors"
	"time"

	"github.com/canaryq/canaryq/jobs"
)

// A Refusal is a failure that may be the fault of the handler's service, and not of the job.
type Refusal struct {
	Kind RefusalKind
	Wait time.Duration // What the service asked for, or zero.
}

// A RefusalKind says how a service turned a job away.
type RefusalKind int

// The kinds.
const (
	NotRefused RefusalKind = iota
	Down                   // It is down beyond doubt.
	Throttled              // It asked for a rest.
	Suspected              // It may be down, or the job may be to blame.
	Unanswered             // It got the job, and then the connection broke or a gateway gave up.
	TimedOut
)

// IsClear reports whether the service itself is known to have turned the job away.
func (k RefusalKind) IsClear() bool { return k == Down || k == Throttled }

// GotThrough reports whether the job reached the service, which may have done its work.
func (k RefusalKind) GotThrough() bool { return k == Unanswered || k == TimedOut }

// An UnansweredError is a refusal of the kind [Unanswered].
type UnansweredError struct{ Err error }

func (e UnansweredError) Error() string { return e.Err.Error() }
func (e UnansweredError) Unwrap() error { return e.Err }

func refusalOf(err error) (refusal Refusal) {
	throttled, isThrottled := errors.AsType[*jobs.ThrottledError](err)
	unavailable, isUnavailable := errors.AsType[*jobs.UnavailableError](err)
	_, isUnanswered := errors.AsType[UnansweredError](err)
	switch {
	case isThrottled:
		refusal = Refusal{Kind: Throttled, Wait: throttled.For}
	case isUnavailable && unavailable.Suspected:
		refusal.Kind = Suspected
	case isUnavailable:
		refusal.Kind = Down
	case isUnanswered:
		refusal.Kind = Unanswered
	default:
		return Refusal{}
	}
	if asked, ok := errors.AsType[*jobs.RetryAfterError](err); ok {
		refusal.Wait = asked.After
	}
	refusal.Wait = min(max(refusal.Wait, 0), LongestDelay)
	return refusal
}
