package operate

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
)

// A Correction says what a step really used of a budget.
type Correction struct {
	Step string
	Used int64
}

// Events are lines for a job's logs, or chunks for its stream.
type Events struct {
	Kind   jobctx.EventKind
	Bodies []string
}

// A Response is what a callback learns in mid-run.
type Response struct {
	Output    json.RawMessage
	Suspended bool
	// Full says that the logs or the stream have reached their cap.
	Full bool
}

// runCall applies a report that leaves the outcome open.
func (j callbackJob) runCall(ctx context.Context, report Report) (response Response, err error) {
	holder := jobctx.Holder{Queue: j.ticket.Queue, ID: j.ticket.ID, Token: j.lease.ClaimToken(), Life: store.RunLife(j.ticket.Life)}
	journal := j.table.Journal(holder, 0)
	switch {
	case report.Step != nil:
		response.Output, err = journal.Save(ctx, *report.Step)
	case report.Wait != nil:
		response.Output, err = journal.Await(ctx, *report.Wait)
		if response.Output == nil && err == nil {
			return Response{Suspended: true}, j.suspend(ctx)
		}
	case report.Correction != nil:
		err = journal.Correct(ctx, report.Correction.Step, report.Correction.Used)
	case report.Events != nil:
		response.Full, err = journal.Add(ctx, report.Events.Kind, report.Events.Bodies)
	case report.Checkpoint != nil:
		err = j.saveCheckpoint(ctx, report.Checkpoint)
	}
	switch {
	case errors.Is(err, jobctx.ErrLeaseLost):
		return response, errCallbackGone
	case errors.Is(err, store.ErrLeaseLocked):
		return response, refusal.Unavailable.Errorf("nothing is recorded (%w): send it again", err)
	default:
		return response, err
	}
}

// suspend ends the attempt. A worker then looks at whether its wait is over already.
func (j callbackJob) suspend(ctx context.Context) error {
	_, err := j.finish(ctx, store.Outcome{Ending: store.Suspended, Delay: store.InPlace, Why: "suspended"})
	return err
}

func (j callbackJob) saveCheckpoint(ctx context.Context, checkpoint json.RawMessage) error {
	job := store.Claimed{Token: j.lease.Token}
	job.Job.ID, job.Job.Life = j.lease.ID, j.ticket.Life
	saved, err := j.table.SaveCheckpoint(ctx, job, checkpoint)
	if store.BadValue(err) {
		return refusal.Invalid.Errorf(`PostgreSQL cannot store the checkpoint (SQLSTATE %s): it must be UTF-8, with no \u0000`, store.StateOf(err))
	}
	return orLeaseChanged(saved, err)
}
