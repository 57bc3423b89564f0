package jobs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/wait"
)

// A stepScope is the step that a context is inside.
type stepScope struct {
	name    string
	began   time.Time
	savedIn atomic.Bool // In the handler's own transaction, which may not commit.
}

type stepKey struct{}

func scopeOf(ctx context.Context) *stepScope {
	scope, _ := ctx.Value(stepKey{}).(*stepScope)
	return scope
}

// Do runs work as a named step, and returns once its output is committed. In a later
// attempt it returns that output and does not run work. The output goes through JSON both times.
//
// A name that is used again, as in a loop, is numbered. Steps that run in parallel need names of their own.
func Do[T any](ctx context.Context, name string, work func(context.Context) (T, error)) (output T, err error) {
	attempt := jobctx.From(ctx)
	if attempt == nil {
		return output, ErrNotInHandler
	}
	run, outer := attempt.Run(), scopeOf(ctx)
	if outer != nil { // A saved step skips those inside it, which must not change the numbers of others.
		name = outer.name + "/" + name
	}
	name, saved := run.Number(name)
	perform := func() (err error) {
		saved, err = performStep(ctx, run, name, work)
		return err
	}
	switch {
	case saved != nil:
	case outer != nil: // It is part of a step in flight.
		err = perform()
	default:
		err = run.Do(perform)
	}
	if err != nil {
		return output, permanentIfBad(err)
	}
	return decodeStep[T](name, saved)
}

func performStep[T any](ctx context.Context, run *jobctx.Run, name string, work func(context.Context) (T, error)) (json.RawMessage, error) {
	if err := jobctx.CheckName("step", name); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	scope := &stepScope{name: name, began: time.Now()}
	output, err := work(context.WithValue(ctx, stepKey{}, scope))
	if err != nil {
		return nil, fmt.Errorf("step %q: %w", name, err)
	}
	ctx = context.WithoutCancel(ctx) // The work is paid for.
	run.Events.AwaitChunks()
	if scope.savedIn.Load() {
		saved, err := run.Journal.Saved(ctx, name)
		if saved == nil && err == nil {
			err = fmt.Errorf("step %q called jobs.SaveStepIn and returned nil, but its transaction did not commit", name)
		}
		return saved, err
	}
	step, err := finishStep(scope, output)
	if err != nil {
		return nil, err
	}
	return run.Journal.Save(ctx, step)
}

func finishStep[T any](scope *stepScope, output T) (jobctx.Step, error) {
	encoded, err := encodeJSON(output)
	if err != nil {
		return jobctx.Step{}, jobctx.Invalid("encode the output of step %q: %s", scope.name, err)
	}
	step := jobctx.Step{Name: scope.name, Output: encoded, Took: time.Since(scope.began)}
	return step, step.Check()
}

func decodeStep[T any](name string, saved json.RawMessage) (output T, err error) {
	if err := decode(saved, &output); err != nil {
		return output, Permanent(fmt.Errorf("the saved output of step %q does not fit %T: %w", name, output, err))
	}
	return output, nil
}

func permanentIfBad(err error) error {
	if errors.As(err, new(*jobctx.InputError)) && !errors.Is(err, ErrPermanent) {
		return Permanent(err)
	}
	return err
}

// StepKey returns an idempotency key for the step that ctx is inside, which is the same each time that the step is tried.
// It is empty outside a step.
func StepKey(ctx context.Context) string {
	scope := scopeOf(ctx)
	if scope == nil {
		return ""
	}
	digest := sha256.Sum256([]byte(jobctx.From(ctx).Run().Key + " " + scope.name))
	return "step_" + hex.EncodeToString(digest[:16])
}

// stepRefused is the SQLSTATE with which canaryq.save_step refuses a step that is past a limit, or saved already.
const stepRefused = "CQ003"

// SaveStepIn saves the step that ctx is inside with the handler's own transaction, so that both commit or neither does.
// If the lease is lost it returns [ErrLeaseLost], and tx can no longer commit.
//
// Commit next, and return the commit's error from the step. [Do] then returns this output.
func SaveStepIn[T any](ctx context.Context, tx DB, output T) error {
	scope := scopeOf(ctx)
	if scope == nil {
		return Permanent(errors.New("jobs.SaveStepIn needs the context that jobs.Do gives to its step"))
	}
	step, err := finishStep(scope, output)
	if err != nil {
		return Permanent(err)
	}
	run := jobctx.From(ctx).Run()
	run.Events.AwaitChunks()
	scope.savedIn.Store(true)
	h := run.Journal.Holder()
	if h.ID == "" {
		_, err := run.Journal.Save(ctx, step)
		return err
	}
	for {
		var saved bool
		err := tx.QueryRow(ctx, `SELECT canaryq.save_step($1, $2, $3, $4, $5, $6, $7)`, unprepared,
			h.Queue, h.ID, h.Token, h.Life, step.Name, string(step.Output), step.Took.Microseconds()).Scan(&saved)
		switch {
		case stateOf(err) == leaseLost:
			return ErrLeaseLost
		case stateOf(err) == stepRefused:
			return Permanent(err)
		case err != nil || saved:
			return err
		case !wait.Sleep(ctx, 2*time.Millisecond):
			return context.Cause(ctx)
		}
	}
}
