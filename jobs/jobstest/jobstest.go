// Package jobstest helps to test code that uses canaryq. [Run] tries a handler with
// no servers. [RequireEnqueued] and [Drain] need PostgreSQL, but no Temporal.
package jobstest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

// An Outcome is what a worker would do with the job.
type Outcome string

// The outcomes.
const (
	Done      Outcome = "done"
	Retried   Outcome = "retried"
	Dead      Outcome = "dead"
	Snoozed   Outcome = "snoozed"
	Suspended Outcome = "suspended"
	HeldBack  Outcome = "held back" // The handler said that its service is down, or wants a rest.
)

// A Result is how one attempt ended.
type Result struct {
	Outcome Outcome
	Err     error
	// Delay is the wait that the handler asked for, if it did.
	Delay time.Duration
	// Value is the result of a job that is done, and Note says why that was dropped.
	Value json.RawMessage
	Note  string
	// These are the last that the handler gave.
	Progress, Checkpoint json.RawMessage
	// Steps are all that are saved by now. As the Steps of a job, they have [RunJob] make the next attempt.
	Steps map[string]json.RawMessage
	// WaitsFor names the steps that the job is suspended on. To end a wait, put its output among the Steps.
	WaitsFor []string
	Logs     []string
	Chunks   []json.RawMessage
}

// Run makes the first attempt at a job with this payload, which goes through JSON as a real one does.
func Run[T any](ctx context.Context, handler jobs.Handler, payload T, middleware ...jobs.Middleware) Result {
	return runPayload(ctx, "", handler, payload, middleware)
}

func runPayload[T any](ctx context.Context, kind string, handler jobs.Handler, payload T, middleware []jobs.Middleware) Result {
	encoded, err := json.Marshal(payload)
	if err != nil {
		return Result{Outcome: Dead, Err: fmt.Errorf("encode the payload: %w", err)}
	}
	return RunJob(ctx, handler, jobs.Job{Kind: kind, Payload: encoded}, middleware...)
}

// RunJob is [Run] for a job of the test's making, such as one on its last attempt.
func RunJob(ctx context.Context, handler jobs.Handler, job jobs.Job, middleware ...jobs.Middleware) Result {
	for _, wrap := range slices.Backward(middleware) {
		handler = wrap(handler)
	}
	said := begin(job)
	return said.end(rules.Call(context.WithValue(ctx, jobctx.Key{}, said), handler, said.job))
}

func begin(job jobs.Job) *attempt {
	job.ID = cmp.Or(job.ID, "1")
	job.Queue = cmp.Or(job.Queue, "default")
	job.Kind = cmp.Or(job.Kind, "test")
	job.Attempt = cmp.Or(job.Attempt, 1)
	job.MaxAttempts = cmp.Or(job.MaxAttempts, rules.DefaultMaxAttempts)
	kept := &journal{steps: maps.Clone(job.Steps)}
	return &attempt{job: job, kept: kept, run: jobctx.NewRun(kept, job.IdempotencyKey(), job.Steps)}
}

func (a *attempt) end(err error) Result {
	err = a.run.Ending(err)
	a.run.Events.Close()
	decision := rules.Decide(rules.Attempt{Job: a.job, Err: err, Retry: noBackoff})
	result := Result{Outcome: outcomes[decision.Outcome], Err: err, Delay: decision.Delay}
	result.Progress = a.output.Progress.Take()
	result.Checkpoint = a.checkpoint.Take()
	result.Steps, result.WaitsFor, result.Logs, result.Chunks = a.kept.steps, a.kept.waitsFor, a.kept.logs, a.kept.chunks
	kind := decision.Refusal.Kind
	if kind == rules.Down || kind == rules.Throttled {
		result.Outcome = HeldBack
	}
	if result.Outcome == Done {
		value := a.output.Result.Take()
		result.Value, result.Note = value.JSON, value.Note
	}
	return result
}

func noBackoff(jobs.Job) time.Duration { return 0 }

var outcomes = map[rules.Outcome]Outcome{
	rules.Done: Done, rules.Retry: Retried, rules.Dead: Dead, rules.Snoozed: Snoozed, rules.Suspended: Suspended,
}
