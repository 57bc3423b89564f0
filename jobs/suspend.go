package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// ErrSuspended is what a wait returns if it is not over. Return it from the handler: the job then
// gives up its slot, and when the wait is over the handler is called again, at no cost in attempts.
var ErrSuspended = jobctx.ErrSuspended

// ErrNoSignal is returned by [AwaitSignal] when its timeout has passed.
var ErrNoSignal = errors.New("no signal came in time")

// waitStep returns the numbered name of a wait, and its output.
func waitStep[T any](ctx context.Context, wait jobctx.Wait) (name string, output T, err error) {
	attempt := jobctx.From(ctx)
	if attempt == nil {
		return "", output, ErrNotInHandler
	}
	if outer := scopeOf(ctx); outer != nil {
		return "", output, Permanent(fmt.Errorf("step %q cannot wait inside step %q, whose work so far would be lost: wait before it", wait.Name, outer.name))
	}
	var saved json.RawMessage
	wait.Name, saved = attempt.Run().Number(wait.Name)
	if saved == nil {
		saved, err = attempt.Run().Await(ctx, wait)
	}
	if err != nil {
		return "", output, permanentIfBad(err)
	}
	output, err = decodeStep[T](wait.Name, saved)
	return wait.Name, output, err
}

// Sleep is a step that ends d after it was first reached. Until then it returns [ErrSuspended].
func Sleep(ctx context.Context, name string, d time.Duration) error {
	_, _, err := waitStep[json.RawMessage](ctx, jobctx.Wait{Name: name, For: jobctx.ForTime, Span: &d})
	return err
}

// AwaitSignal is a step that takes the job's oldest signal of this name, and returns its payload. Until there
// is one it returns [ErrSuspended], and after the timeout [ErrNoSignal]. A timeout of zero is none.
func AwaitSignal[T any](ctx context.Context, signal string, timeout time.Duration) (payload T, err error) {
	wait := jobctx.Wait{Name: signal, For: jobctx.ForSignal, Subject: signal}
	if timeout != 0 {
		wait.Span = &timeout
	}
	_, output, err := waitStep[struct {
		Payload  T    `json:"payload"`
		TimedOut bool `json:"timed_out"`
	}](ctx, wait)
	if output.TimedOut {
		err = ErrNoSignal
	}
	return output.Payload, err
}

// Signal sends a job a signal, which is kept until the job waits for it. In a transaction, it is sent only if that commits.
func Signal[P any](ctx context.Context, db DB, id, name string, payload P) error {
	ids, err := parseIDs([]string{id})
	if err != nil {
		return err
	}
	encoded, err := encodeJSON(payload)
	if err != nil {
		return fmt.Errorf("encode the signal's payload: %w", err)
	}
	err = db.QueryRow(ctx, `SELECT true FROM canaryq.signal($1, $2, $3::jsonb)`, unprepared, ids[0], name, string(encoded)).Scan(new(bool))
	switch stateOf(err) {
	case "P0002":
		err = ErrNotFound
	case "55000":
		err = ErrFinished
	}
	if err != nil {
		return aboutJob("signal", id, err)
	}
	return nil
}

// ErrFinished is returned for a signal to a job that is done, dead or cancelled.
var ErrFinished = errors.New("the job has finished, and takes no signal")

// A Child is how a job ended that [Spawn] started.
type Child struct {
	ID     string          `json:"id"`
	State  State           `json:"state"`
	Result json.RawMessage `json:"result"`
	// Note says why canaryq cancelled the job or dropped its result, if it did.
	Note string `json:"note"`
}

// Decode reads the child's result into v. If it is not done, or its result was dropped, the error says so.
func (c Child) Decode(v any) error {
	status := Status{ID: c.ID, State: c.State, Note: c.Note}
	if c.State == Done {
		status.Result = c.Result
	}
	return status.Decode(v)
}

// Spawn is a step that enqueues jobs once, and returns how each has ended. Until all have, it returns [ErrSuspended].
// A request that names no queue is for the job's own. If the job is cancelled, so are its children.
func Spawn(ctx context.Context, name string, requests ...Request) ([]Child, error) {
	var all chunk
	for i, request := range requests {
		if err := all.add(i, request, traceParent(ctx)); err != nil {
			return nil, Permanent(err)
		}
	}
	_, children, err := waitStep[[]Child](ctx, jobctx.Wait{Name: name, For: jobctx.ForChildren, Jobs: json.RawMessage(jsonArray(all.requests))})
	return children, err
}
