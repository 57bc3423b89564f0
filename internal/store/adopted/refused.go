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
		p := &pick{ids: ids}
		more, err := t.claim(ctx, request, p)
		claimed = append(claimed, more...)
		bad += p.discarded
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
		err = take(ids[:len(ids)/2])
		if err != nil || time.Now().After(until) {
			return err
		}
		return take(ids[len(ids)/2:])
	}

	var err error
	for err == nil && bad > 0 && len(claimed) < request.Limit && time.Now().Before(until) {
		bad = 0
		var ids []string
		ids, err = t.nextIDs(ctx, request, request.Limit-len(claimed))
		if len(ids) > 0 {
			err = take(ids)
		}
	}
	if len(claimed) > 0 { // These are leased, and must run. A fault that lasts fails the next claim.
		return claimed, nil
	}
	return nil, err
}

func (t *Table) nextIDs(ctx context.Context, request store.ClaimRequest, limit int) ([]string, error) {
	request.Limit = limit
	next := t.current().Bind("next ids", nil, request.Args(0))
	choice, args, inTurn := t.chooser.Next(request)
	if inTurn {
		next = t.current().Bind("next ids", choice, args)
	}
	return store.Rows(ctx, next, pgx.RowTo[string])
}

// setAside keeps claims off rows for a while, the longer the longer they have
// been refused. A lease with this token is given back, with its attempt.
func (t *Table) setAside(ctx context.Context, ids []string, token int64, why health.Failure, least time.Duration) error {
	args := store.Args{"ids": ids, "token": token, "least": least, "cause": string(why.Cause), "detail": store.Message(why.Detail)}
	return t.SQL.Bind("set aside", nil, args).Exec(ctx)
}

// noteRefusedOutcomes leaves each failure in its lease, for `canaryq why`.
func (t *Table) noteRefusedOutcomes(ctx context.Context, outcomes []store.Outcome, results []store.WriteResult) {
	var leases []store.Lease
	var causes, details []string
	for i, result := range results {
		f := result.Failure
		if f != nil && f.Cause != queue.NoConnection {
			leases = append(leases, outcomes[i].Lease)
			causes = append(causes, string(f.Cause))
			details = append(details, f.Detail)
		}
	}
	if len(leases) == 0 {
		return
	}
	args := store.LeaseArgs(leases...)
	args["causes"], args["details"] = causes, store.Messages(details)
	_ = t.SQL.Bind("note refusals", nil, args).Exec(ctx) // The outcomes are tried again, and so is this.
}
