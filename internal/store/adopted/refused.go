package adopted

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// searchFor bounds the search for bad rows, since the jobs claimed meanwhile have yet to start.
const searchFor = time.Second

const refusedRest = 2 * time.Second

var updateDiscarded = health.Failure{Cause: queue.Unclaimable, Detail: "its update has no effect"}

// claimAroundBadRows fills a claim that some row spoilt. It halves the next rows
// until each bad one is alone, and sets that aside.
func (t *Table) claimAroundBadRows(ctx context.Context, request store.ClaimRequest, claimed []store.Claimed) ([]store.Claimed, error) {
	until, bad := time.Now().Add(searchFor), 1
	var take func(ids []string) error
	take = func(ids []string) error {
		s := &search{ids: ids}
		more, err := t.claim(ctx, request, s)
		claimed, bad = append(claimed, more...), bad+s.discarded
		switch {
		case !store.AboutOneRow(err):
			return err
		case len(ids) == 1:
			bad++
			if store.TimedOut(err) {
				return t.setAside(ctx, ids, 0, store.Classify(err), stalledRest)
			}
			return t.setAside(ctx, ids, 0, store.Classify(err), refusedRest)
		}
		if err := take(ids[:len(ids)/2]); err != nil || time.Now().After(until) {
			return err
		}
		return take(ids[len(ids)/2:])
	}

	var err error
	for err == nil && bad > 0 && len(claimed) < request.Limit && time.Now().Before(until) {
		args := t.claimArgs(request)
		args["limit"], bad = request.Limit-len(claimed), 0
		next := t.nextIDsSQL(request.Kinds)
		var ids []string
		if ids, err = store.Collect(ctx, t.db, t.settings(), next, args, pgx.RowTo[string]); len(ids) > 0 {
			err = take(ids)
		}
	}
	if len(claimed) > 0 { // These are leased, and must run. A fault that lasts fails the next claim.
		return claimed, nil
	}
	return nil, err
}

// setAside keeps claims off rows for a while, the longer the longer they have
// been refused. A lease with this token is given back, with its attempt.
func (t *Table) setAside(ctx context.Context, ids []string, token int64, why health.Failure, least time.Duration) error {
	return t.db.Exec(ctx, t.settings(), `INSERT INTO canaryq.leases AS cq_l (queue, job_id, attempts, not_before, refused_at, refusal, life)
		SELECT @queue, id, 0, now() + @least::interval, now(), ARRAY[@cause::text, @detail::text], NULL FROM unnest(@ids::text[]) id
		ON CONFLICT (queue, job_id) DO UPDATE SET token = NULL, lease_until = NULL, attempts = cq_l.attempts - (cq_l.token IS NOT NULL)::integer,
			refused_at = coalesce(cq_l.refused_at, now()), refusal = excluded.refusal,
			not_before = greatest(excluded.not_before, now() + least(coalesce(now() - cq_l.refused_at, '0') / 4, interval '1 minute'))
		WHERE cq_l.token = @token OR `+leaseIsFreeSQL,
		store.Args{"queue": t.queue, "ids": ids, "token": token, "least": least, "cause": string(why.Cause), "detail": store.Message(why.Detail)})
}

// noteRefusedOutcomes leaves each failure in its lease, for `canaryq why`. The
// token goes third, so that the note does not pass for a later attempt's.
func (t *Table) noteRefusedOutcomes(ctx context.Context, outcomes []store.Outcome, results []store.WriteResult) {
	var leases []store.Lease
	var causes, details []string
	for i, result := range results {
		if f := result.Failure; f != nil && f.Cause != queue.NoConnection {
			leases, causes, details = append(leases, outcomes[i].Lease), append(causes, string(f.Cause)), append(details, f.Detail)
		}
	}
	if len(leases) == 0 {
		return
	}
	args := store.LeaseArgs(t.queue, leases)
	args["causes"], args["details"] = causes, store.Messages(details)
	// The outcomes are tried again, and so is this.
	_ = t.db.Exec(ctx, t.settings(), `UPDATE canaryq.leases SET refusal = cq_refusal FROM (
		SELECT held.ctid AS cq_row, ARRAY[cq_cause, cq_detail, cq_token::text] AS cq_refusal
		FROM unnest(@ids::text[], @tokens::bigint[], @causes::text[], @details::text[]) cq_notes (cq_id, cq_token, cq_cause, cq_detail), LATERAL (
			SELECT ctid FROM canaryq.leases WHERE `+leaseIsHeldSQL+` AND refusal IS DISTINCT FROM ARRAY[cq_cause, cq_detail, cq_token::text]
			FOR UPDATE SKIP LOCKED) held) cq_noted
		WHERE ctid = cq_row`, args)
}
