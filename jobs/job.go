package jobs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
)

// A Job is one delivery of a unit of work. Delivery is at least once, so a
// handler must be safe to repeat; ID is the same on every delivery.
type Job struct {
	ID      string          `json:"id"`
	Queue   string          `json:"queue"`
	Kind    string          `json:"kind"`
	Attempt int             `json:"attempt"` // 1 on the first run.
	Payload json.RawMessage `json:"payload"`
	Group   string          `json:"group,omitempty"`
	// Checkpoint is what an earlier attempt last gave to [SaveCheckpoint], or nil.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	// After has the jobs that this one was enqueued after, in that order.
	After []Parent `json:"after,omitempty"`

	// Steps has the output of each step that an earlier attempt saved, which [Do] then returns.
	Steps map[string]json.RawMessage `json:"-"`
	// MaxAttempts is the attempt whose failure makes the job dead.
	MaxAttempts int `json:"-"`
	// Revivals counts the times an operator retried the job after it ended.
	Revivals int `json:"-"`
	// Life is shared by a job's attempts, and changes when a job that had ended is
	// made to run again or its ID is reused. With Queue and ID it makes an idempotency key.
	Life string `json:"-"`
}

// IdempotencyKey is the same for all attempts of one [Job.Life], and is the webhook-id of an HTTP handler.
// It is a digest, because an adopted table's id may hold anything and that header no dot.
func (j Job) IdempotencyKey() string {
	digest := sha256.Sum256([]byte(strconv.Itoa(j.Revivals) + "-" + j.Life + " " + j.Queue + "/" + j.ID))
	return "job_" + hex.EncodeToString(digest[:16])
}

// A Parent is a job that another waited for.
type Parent struct {
	ID     string          `json:"id"`
	Result json.RawMessage `json:"result,omitempty"` // Nil if it had none, or that was dropped.
}

// Results decodes the results of a job's parents, in order. One that is missing
// or does not fit R makes the job dead, since no retry can change it.
func Results[R any](job Job) ([]R, error) {
	results := make([]R, len(job.After))
	for i, parent := range job.After {
		if parent.Result == nil {
			return nil, Permanent(fmt.Errorf("job %s, which this one is after, has no result", parent.ID))
		}
		if err := decode(parent.Result, &results[i]); err != nil {
			return nil, Permanent(fmt.Errorf("the result of job %s does not fit %T: %w", parent.ID, results[i], err))
		}
	}
	return results, nil
}

// A Handler runs a job. Returning nil makes it done; an error retries it with
// backoff, unless it comes from [Permanent], [Snooze], [Throttled] or [Unavailable].
//
// The context ends when the job times out, is cancelled or loses its lease, or
// when the worker cannot wait for it any longer. [context.Cause] says which.
type Handler func(ctx context.Context, job Job) error

// Middleware wraps a handler.
type Middleware func(next Handler) Handler

// Typed makes a handler that decodes the payload into T. A payload that does
// not fit T makes the job dead, since no retry can change it.
func Typed[T any](handle Func[T]) Handler {
	return func(ctx context.Context, job Job) error {
		var args T
		if err := decode(job.Payload, &args); err != nil {
			return Permanent(fmt.Errorf("payload does not fit %T: %w", args, err))
		}
		return handle(ctx, job, args)
	}
}
