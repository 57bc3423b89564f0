package rules

import (
	"errors"
	"time"

	"github.com/canaryq/canaryq/jobs"
)

// A Refusal is a failure that a handler lays on its service and not on the job.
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
	Suspected              // It may be down, or the job may be to blame.
	Throttled              // It asked for a rest.
)

func refusalOf(err error) (refusal Refusal) {
	if throttled, ok := errors.AsType[*jobs.ThrottledError](err); ok {
		refusal = Refusal{Kind: Throttled, Wait: throttled.For}
	} else if unavailable, ok := errors.AsType[*jobs.UnavailableError](err); !ok {
		return Refusal{}
	} else if unavailable.Suspected {
		refusal.Kind = Suspected
	} else {
		refusal.Kind = Down
	}
	if asked, ok := errors.AsType[*jobs.RetryAfterError](err); ok {
		refusal.Wait = asked.After
	}
	refusal.Wait = min(max(refusal.Wait, 0), LongestDelay)
	return refusal
}
