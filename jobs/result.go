package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// The most bytes, as compact JSON, of what a handler stores.
const (
	MaxResult     = jobctx.MaxResult
	MaxCheckpoint = 1 << 20
	MaxProgress   = 4 << 10
)

// ErrNotInHandler is returned for a context that did not come from a handler's.
var ErrNotInHandler = errors.New("the context is not that of a job's handler")

// Returning is [Typed] for a handler that has a result.
func Returning[T, R any](handle func(ctx context.Context, job Job, args T) (R, error)) Handler {
	return Typed(WithResult(handle))
}

// WithResult makes a [Func] that stores what handle returns as the job's result.
func WithResult[T, R any](handle func(ctx context.Context, job Job, args T) (R, error)) Func[T] {
	return func(ctx context.Context, job Job, args T) error {
		result, err := handle(ctx, job, args)
		if err != nil {
			return err
		}
		return SetResult(ctx, result)
	}
}

// SetResult gives the job a result, which is stored if the handler returns nil.
// One of more than [MaxResult] bytes is dropped, and the job's note says so.
func SetResult[R any](ctx context.Context, result R) error {
	attempt, encoded, err := prepare(ctx, "result", result)
	if err == nil {
		attempt.Output().Result.Set(jobctx.Limited(encoded))
	}
	return err
}

// ReportProgress tells producers and operators how far the job has come. It does
// not wait: the latest report is stored about once a second.
func ReportProgress[P any](ctx context.Context, progress P) error {
	attempt, encoded, err := prepare(ctx, "progress", progress)
	if err != nil {
		return err
	}
	if len(encoded) > MaxProgress {
		return fmt.Errorf("the progress has %d bytes, and the limit is 4 KiB", len(encoded))
	}
	attempt.Output().Progress.Set(encoded)
	return nil
}

// SaveCheckpoint stores what the job's next attempt gets as [Job.Checkpoint], and
// returns once that is committed. It returns [ErrLeaseLost] if the job is no longer this attempt's.
func SaveCheckpoint[C any](ctx context.Context, checkpoint C) error {
	attempt, encoded, err := prepare(ctx, "checkpoint", checkpoint)
	if err != nil {
		return err
	}
	if len(encoded) > MaxCheckpoint {
		return fmt.Errorf("the checkpoint has %d bytes, and the limit is 1 MiB: store it elsewhere and save a reference", len(encoded))
	}
	return attempt.SaveCheckpoint(ctx, encoded)
}

// leaseLost is the SQLSTATE with which canaryq.finish refuses.
const leaseLost = "CQ002"

// FinishIn makes the job done in the handler's own transaction, with the result
// unless that is nil, so that its writes and the completion commit together.
// If the lease is lost it returns [ErrLeaseLost], and tx can no longer commit.
//
// Commit next, and return the commit's error. If tx does not commit, the attempt
// has failed whatever the handler returns.
func FinishIn(ctx context.Context, tx DB, result any) error {
	attempt, encoded, err := prepare(ctx, "result", result)
	if err != nil {
		return err
	}
	kept := jobctx.Limited(encoded)
	if result == nil {
		kept.JSON = nil
	}
	attempt.Output().Result.Set(kept)
	err = attempt.Finish(func(id string, token int64) error {
		var finished bool
		return tx.QueryRow(ctx, `SELECT canaryq.finish($1, $2, $3, $4)`, unprepared, id, token, string(kept.JSON), kept.Note).
			Scan(&finished)
	})
	if stateOf(err) == leaseLost {
		return ErrLeaseLost
	}
	return err
}

// prepare finds the attempt, and encodes a value for it. No retry would mend one that has no JSON form.
func prepare[V any](ctx context.Context, what string, value V) (jobctx.Attempt, json.RawMessage, error) {
	attempt := jobctx.From(ctx)
	if attempt == nil {
		return nil, nil, ErrNotInHandler
	}
	encoded, err := encodeJSON(value)
	if err != nil {
		return nil, nil, Permanent(fmt.Errorf("encode the %s: %w", what, err))
	}
	return attempt, encoded, nil
}

// encodeJSON leaves markup as it is. Escapes would make it six times its size, in memory and against a limit.
func encodeJSON[V any](value V) (json.RawMessage, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(encoded.Bytes()), err
}

// stateOf returns an error's SQLSTATE, whichever driver made it.
func stateOf(err error) string {
	if refusal, ok := errors.AsType[sqlError](err); ok {
		return refusal.SQLState()
	}
	return ""
}

type sqlError interface {
	error
	SQLState() string
}
