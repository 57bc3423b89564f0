package rules

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/jobs"
)

func TestWhatAHandlerReturnsDecidesItsJob(t *testing.T) {
	t.Parallel()
	broke := errors.New("broke")
	retry := func(delay time.Duration, refusal Refusal) Decision {
		return Decision{Outcome: Retry, Delay: delay, Error: "broke", Refusal: refusal}
	}
	for name, c := range map[string]struct {
		err, interruption error
		last              bool
		want              Decision
	}{
		"success":               {want: Decision{Outcome: Done}},
		"success at a shutdown": {interruption: jobs.ErrShutdown, want: Decision{Outcome: Done}},
		"failure":               {err: broke, want: retry(time.Minute, Refusal{})},
		"last failure":          {err: jobs.RetryAfter(broke, time.Hour), last: true, want: Decision{Outcome: Dead, Error: "broke"}},
		"permanent":             {err: jobs.Permanent(broke), want: Decision{Outcome: Dead, Error: "permanent failure: broke"}},
		"negative wait":         {err: jobs.RetryAfter(broke, -time.Hour), want: retry(0, Refusal{})},
		"endless snooze":        {err: jobs.Snooze(1<<63 - 1), last: true, want: Decision{Outcome: Snoozed, Delay: LongestDelay}},
		"cancelled":             {err: broke, interruption: jobs.ErrCancelled, want: Decision{Outcome: Cancelled}},
		"shutdown": {
			err: jobs.Unavailable(broke), interruption: jobs.ErrShutdown, last: true, want: Decision{Outcome: Released},
		},
		"lost lease": {err: broke, interruption: jobs.ErrLeaseLost, last: true, want: Decision{Outcome: Released}},
		"timeout": {
			err: broke, interruption: jobs.ErrTimedOut, last: true,
			want: Decision{Outcome: Dead, Error: "timed out after 5s: broke", Refusal: Refusal{Kind: TimedOut}},
		},
		"timeout, called an outage": {
			err: jobs.Unavailable(jobs.ErrTimedOut), interruption: jobs.ErrTimedOut, last: true,
			want: Decision{Outcome: Dead, Error: "timed out after 5s: the job timed out", Refusal: Refusal{Kind: TimedOut}},
		},
		"throttled": {err: jobs.Throttled(broke, time.Hour), want: retry(time.Hour, Refusal{Kind: Throttled, Wait: time.Hour})},
		"down for a while": {
			err: jobs.RetryAfter(jobs.Unavailable(broke), time.Hour), want: retry(time.Hour, Refusal{Kind: Down, Wait: time.Hour}),
		},
		"suspected": {err: &jobs.UnavailableError{Err: broke, Suspected: true}, want: retry(time.Minute, Refusal{Kind: Suspected})},
	} {
		job := jobs.Job{Attempt: 1, MaxAttempts: 2}
		if c.last {
			job.Attempt = 2
		}
		policy := func(jobs.Job) time.Duration { return time.Minute }
		attempt := Attempt{Job: job, Err: c.err, Interruption: c.interruption, Timeout: 5 * time.Second, Retry: policy}
		if c.want.Outcome.Failed() {
			classes := map[string]string{"permanent": "a permanent error", "timeout": "a timeout", "timeout, called an outage": "a timeout"}
			c.want.Class = cmp.Or(classes[name], "an error from the handler")
		}
		assert.Equal(t, c.want, Decide(attempt), name)
	}
}

func TestAPanicInUsersCodeFailsOnlyItsAttempt(t *testing.T) {
	t.Parallel()
	for _, handler := range []jobs.Handler{
		func(context.Context, jobs.Job) error { panic("boom") },
		func(context.Context, jobs.Job) error { return (*url.Error)(nil) },
	} {
		assert.ErrorContains(t, Call(t.Context(), handler, jobs.Job{}), "panic: ")
	}
	policy := func(jobs.Job) time.Duration { panic("boom") }
	decision := Decide(Attempt{Job: jobs.Job{Attempt: 1, MaxAttempts: 2}, Err: errors.New("broke"), Retry: policy})
	assert.Equal(t, Retry, decision.Outcome)
	assert.Equal(t, "panic: boom", decision.Error)
	assert.Equal(t, "a panic", decision.Class)
	assert.Positive(t, decision.Delay)
}
