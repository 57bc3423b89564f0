package operate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"

	"github.com/canaryq/canaryq/internal/handlers/callback"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
)

// A Report is what a callback is told: one of these, or else success.
type Report struct {
	Progress json.RawMessage
	Reply    *store.Reply
	Result   jobctx.Result

	Step       *jobctx.Step
	Wait       *jobctx.Wait
	Correction *Correction
	Events     *Events
	Checkpoint json.RawMessage
	Heartbeat  bool
}

func (r Report) isRunCall() bool {
	return r.Step != nil || r.Wait != nil || r.Correction != nil || r.Events != nil || r.Checkpoint != nil || r.Heartbeat
}

// A wrong ticket gets the same answer as a spent one, so nothing is learnt by guessing.
var errCallbackGone = refusal.Gone.Errorf("this callback is not, or no longer, that of a running attempt: " +
	"the job has been told its outcome, has timed out, or was suspended or cancelled. Stop working on it")

var errHidden = refusal.Unavailable.Errorf("the server's role can no longer see the job: run `canaryq doctor`, and then send this again")

// Callback applies a report to the attempt that the ticket is for. The ticket is a secret, and is never logged.
func (s *Service) Callback(ctx context.Context, encoded string, report Report) (response Response, err error) {
	ticket, ok := callback.DecodeTicket(encoded)
	if !ok {
		return response, errCallbackGone
	}
	// Twice, as the worker may hand the lease over between the read and the write.
	for range 2 {
		job, err := s.openCallback(ctx, ticket, report.isRunCall())
		switch {
		case store.BadValue(err):
			return response, errCallbackGone
		case err != nil:
			return response, err
		case report.isRunCall():
			response, err = job.runCall(ctx, report)
		default:
			err = job.apply(ctx, report, s.Logger)
		}
		if !errors.Is(err, errLeaseChanged) {
			return response, err
		}
	}
	return Response{}, errCallbackGone
}

// A callbackJob is a running job whose ticket has been checked.
type callbackJob struct {
	ticket  callback.Ticket
	records admin.Records
	table   store.Table
	lease   store.Lease
}

// openCallback trusts the queue's recent settings for a call in mid-run, of which there are many, but refuses none by them.
func (s *Service) openCallback(ctx context.Context, ticket callback.Ticket, midRun bool) (callbackJob, error) {
	if recent, found := s.tables.recent(ticket.Queue); found && midRun {
		if job, err := recent.openCallback(ctx, ticket); err == nil {
			return job, nil
		}
	}
	current, err := s.tables.read(ctx, s.DB, ticket.Queue)
	if err != nil {
		return callbackJob{}, err
	}
	return current.openCallback(ctx, ticket)
}

func (t openTable) openCallback(ctx context.Context, ticket callback.Ticket) (job callbackJob, err error) {
	job = callbackJob{ticket: ticket, records: t.records, table: t.table}
	db := job.records.DB
	var open bool
	if job.lease, open, err = job.table.Callbacks().Open(ctx, ticket.ID); err != nil {
		return job, err
	}
	switch {
	case !open: // In canaryq's own table, a policy hides the lease with the job.
		return job, cmp.Or(job.checkStatus(ctx, store.Lease{ID: ticket.ID}), errCallbackGone)
	case !ticket.SignedWith(job.lease.ClaimToken()):
		return job, errCallbackGone
	case db.ActingRole() != "":
		return job, refusal.Unavailable.Errorf("only a worker's role writes to this queue's table: run `canaryq serve` as %s", db.Role())
	case job.records.Mapping != nil: // An application takes a row of its own table back without touching the lease.
		return job, job.checkStatus(ctx, job.lease)
	default:
		return job, nil
	}
}

func (j callbackJob) checkStatus(ctx context.Context, lease store.Lease) error {
	renewals, err := j.table.Statuses(ctx, []store.Lease{lease})
	switch {
	case err != nil:
		return err
	case renewals[0].Status == store.Hidden:
		return errHidden
	case renewals[0].Status == store.Cancelled:
		return errCallbackGone
	default:
		return nil
	}
}

func (j callbackJob) apply(ctx context.Context, report Report, logger *slog.Logger) (err error) {
	switch {
	case report.Progress != nil:
		// Under both tokens, since a hand-over would go unnoticed.
		leases := []store.Lease{j.lease, {ID: j.lease.ID, Token: -j.lease.Token}}
		return j.table.SaveProgress(ctx, leases, []json.RawMessage{report.Progress, report.Progress})
	case report.Reply != nil:
		err = orLeaseChanged(j.table.Callbacks().StoreReply(ctx, j.lease, *report.Reply))
	default:
		err = j.succeed(ctx, report.Result, logger)
	}
	if err == nil {
		logger.InfoContext(ctx, "a callback was told an outcome", "queue", j.ticket.Queue, "job", j.ticket.ID, "done", report.Reply == nil)
	}
	return err
}

func (j callbackJob) succeed(ctx context.Context, result jobctx.Result, logger *slog.Logger) error {
	account, err := queues.Account(ctx, j.records.DB, j.records.Settings)
	if err != nil {
		return err
	}
	standing, err := account.Standing(ctx, j.lease.ID, store.KindFilter{})
	if err != nil || standing == nil {
		return cmp.Or(err, errCallbackGone)
	}
	written, err := j.finish(ctx, store.Outcome{Ending: store.Done, Result: result})
	if err != nil {
		return err
	}
	if written.Note != "" {
		logger.WarnContext(ctx, "job is done, but its result was dropped", "job", j.lease.ID, "note", written.Note)
	}
	err = j.table.Callbacks().AddReceipt(context.WithoutCancel(ctx), standing.Kind, standing.StartedAt)
	store.WarnOfRefusal(logger, "cannot tell the workers of a finished job", err)
	if written.Awaited {
		store.WarnOfRefusal(logger, "cannot release the jobs that waited for a finished one", j.table.Promote(ctx))
	}
	return nil
}

func (j callbackJob) finish(ctx context.Context, outcome store.Outcome) (store.WriteResult, error) {
	outcome.Lease, outcome.ByCallback = j.lease, true
	// A table remembers how its last outcomes fared, for a worker that writes them one batch at a time.
	written := queues.Table(j.records.DB, j.records.Settings).Finish(ctx, []store.Outcome{outcome})[0]
	if written.Failure != nil {
		return written, refusal.Unavailable.Errorf("the outcome is not recorded (%s): send it again", written.Failure.Detail)
	}
	return written, orLeaseChanged(written.Status == store.Recorded, nil)
}

// errLeaseChanged has the call made again, under the lease as it now is.
var errLeaseChanged = errors.New("the lease has changed")

func orLeaseChanged(written bool, err error) error {
	if err == nil && !written {
		return errLeaseChanged
	}
	return err
}
