package operate

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"

	"github.com/canaryq/canaryq/internal/handlers/callback"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// A Report is what a callback is told: progress, a failure or a snooze, or else success.
type Report struct {
	Progress json.RawMessage
	Reply    *store.Reply
	Result   jobctx.Result
}

// A wrong ticket gets the same answer as a spent one, so nothing is learnt by guessing.
var errCallbackGone = refusal.Gone.Errorf("this callback is not, or no longer, that of a running attempt: " +
	"the job has been told its outcome, has timed out or was cancelled. Stop working on it")

var errHidden = refusal.Unavailable.Errorf("the server's role can no longer see the job: run `canaryq doctor`, and then send this again")

// Callback applies a report to the attempt that the ticket is for. The ticket is a secret, and is never logged.
func (s *Service) Callback(ctx context.Context, encoded string, report Report) error {
	ticket, ok := callback.DecodeTicket(encoded)
	if !ok {
		return errCallbackGone
	}
	// Twice, as the worker may hand the lease over between the read and the write.
	for range 2 {
		job, err := s.openCallback(ctx, ticket)
		if store.BadValue(err) {
			return errCallbackGone
		}
		if err != nil {
			return err
		}
		applied, err := job.apply(ctx, report, s.Logger)
		if applied && err == nil && report.Progress == nil {
			s.Logger.InfoContext(ctx, "a callback was told an outcome",
				"queue", ticket.Queue, "job", ticket.ID, "done", report.Reply == nil)
		}
		if applied || err != nil {
			return err
		}
	}
	return errCallbackGone
}

// A callbackJob is a running job whose ticket has been checked.
type callbackJob struct {
	table    store.Table
	lease    store.Lease
	standing *store.Standing
}

func (s *Service) openCallback(ctx context.Context, ticket callback.Ticket) (job callbackJob, err error) {
	records, err := admin.OpenRecords(ctx, s.DB, ticket.Queue)
	if err != nil {
		return job, err
	}
	db := records.DB
	job.table = queues.Table(db, records.Settings)
	var open bool
	if job.lease, open, err = job.table.Callbacks().Open(ctx, ticket.ID); err != nil {
		return job, err
	}
	if !open { // In canaryq's own table, a policy hides the lease with the job.
		renewals, err := job.table.Statuses(ctx, []store.Lease{{ID: ticket.ID}})
		if err == nil && renewals[0].Status == store.Hidden {
			err = errHidden
		}
		return job, cmp.Or(err, errCallbackGone)
	}
	if !ticket.SignedWith(job.lease.ClaimToken()) {
		return job, errCallbackGone
	}
	if db.ActingRole() != "" {
		return job, refusal.Unavailable.Errorf("only a worker's role writes to this queue's table: run `canaryq serve` as %s", db.Role())
	}
	account, err := queues.Account(ctx, db, records.Settings)
	if err != nil {
		return job, err
	}
	if job.standing, err = account.Standing(ctx, ticket.ID, store.KindFilter{}); err != nil {
		return job, err
	}
	// An application takes a row of its own table back without touching the lease.
	renewals, err := job.table.Statuses(ctx, []store.Lease{job.lease})
	switch {
	case err != nil:
		return job, err
	case renewals[0].Status == store.Hidden:
		return job, errHidden
	case renewals[0].Status == store.Cancelled || job.standing == nil || job.standing.Reason == queue.ReasonFinished:
		return job, errCallbackGone
	default:
		return job, nil
	}
}

// apply reports false if the lease has changed.
func (j callbackJob) apply(ctx context.Context, report Report, logger *slog.Logger) (bool, error) {
	switch {
	case report.Progress != nil:
		// Under both tokens, since a hand-over would go unnoticed.
		leases := []store.Lease{j.lease, {ID: j.lease.ID, Token: -j.lease.Token}}
		return true, j.table.SaveProgress(ctx, leases, []json.RawMessage{report.Progress, report.Progress})
	case report.Reply != nil:
		return j.table.Callbacks().StoreReply(ctx, j.lease, *report.Reply)
	}
	success := store.Outcome{Lease: j.lease, Ending: store.Done, Result: report.Result, ByCallback: true}
	written := j.table.Finish(ctx, []store.Outcome{success})[0]
	if written.Failure != nil {
		return false, refusal.Unavailable.Errorf("the outcome is not recorded (%s): send it again", written.Failure.Detail)
	}
	if written.Status != store.Recorded {
		return false, nil
	}
	if written.Note != "" {
		logger.WarnContext(ctx, "job is done, but its result was dropped", "job", j.lease.ID, "note", written.Note)
	}
	err := j.table.Callbacks().AddReceipt(context.WithoutCancel(ctx), j.standing.Kind, j.standing.StartedAt)
	store.WarnOfRefusal(logger, "cannot tell the workers of a finished job", err)
	if written.Awaited {
		store.WarnOfRefusal(logger, "cannot release the jobs that waited for a finished one", j.table.Promote(ctx))
	}
	return true, nil
}
