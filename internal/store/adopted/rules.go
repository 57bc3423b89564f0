package adopted

import (
	"context"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/turns"
	"github.com/canaryq/canaryq/queue"
)

// rules say whether a row may be claimed, by a claimer of these kinds. The one
// rule on the row itself is the claim's own predicate, which a claim takes branch
// by branch to stay in the index. The rules before it tell apart the rows that break it.
func (t *Table) rules(kinds store.KindFilter) store.Rules {
	m := t.m
	claimable := "(" + strings.Join(t.claimable(t.layout.Load()), ") OR (") + ")"
	unless := func(reason queue.Reason, found string) store.Rule {
		return store.Rule{Must: claimable + " OR (" + found + ") IS NOT TRUE", Otherwise: reason, Implied: true}
	}
	// A refused row may be claimable again by now, but its next claim will fare no better.
	refused := store.Rule{
		Must: "(" + m.DueSQL() + " AND " + t.leaseSQL("cq_l.refused_at IS NOT NULL") + ") IS NOT TRUE", Otherwise: queue.ReasonClaimsFail,
		Detail: "'The cause: ' || " + t.leaseSQL("cq_l.refusal[2]") + " || '.'", Implied: true,
	}
	return slices.Concat(store.Rules{
		unless(queue.ReasonUnknownStatus, "("+m.Status.KnownSQL()+") IS NOT TRUE"),
		unless(queue.ReasonFinished, "("+m.Status.ReadySQL()+" OR "+m.Status.ClaimedSQL()+") IS NOT TRUE OR "+t.leaseSQL("cq_l.not_before = 'infinity'")),
		unless(queue.ReasonRunning, t.leaseSQL("cq_l.token IS NOT NULL")),
		unless(queue.ReasonOrphaned, m.RunningSQL()+" AND "+t.leaseSQL("cq_l.parked")+" IS NOT TRUE"),
		refused,
		{Must: claimable, Otherwise: queue.ReasonNotDue},
	}, store.WorkerRules(kinds, t.kindSQL()))
}

// Account applies the rules to single rows. The table is for nothing else afterwards.
func (t *Table) Account(ctx context.Context) (store.Account, error) {
	if _, err := t.readLayout(ctx); err != nil {
		return nil, err
	}
	m := t.m
	t.parkedAreDue.Store(true) // A worker spares itself that branch while it is empty.
	state := "'waiting'"
	if m.Status.Column != "" && !m.Status.Timestamp {
		state = mapping.Quote(m.Status.Column) + "::text"
	} else {
		state = "CASE WHEN " + m.Status.ReadySQL() + " THEN " + state + " ELSE 'done' END"
	}
	times := []string{m.DueSinceSQL()}
	for _, other := range m.WaitFor {
		times = append(times, other.InstantSQL())
	}
	limits, err := turns.Read(ctx, t.db, t.queue)
	rules := func(kinds store.KindFilter) store.Rules { return append(t.rules(kinds), limits.Rules(t.turns)...) }
	return account{observe.Account{
		Observer: t.observer(), Rules: rules, Kind: t.kindSQL(),
		State:    "CASE WHEN " + t.leaseSQL("cq_l.not_before = 'infinity'") + " THEN 'dead' ELSE " + state + " END",
		Attempts: t.leaseSQL("cq_l.attempts"), LastError: t.leaseSQL("cq_l.errors -> -1 ->> 'error'"),
		Unrecorded: t.leaseSQL("CASE WHEN cq_l.refusal[3] = cq_l.token::text THEN cq_l.refusal[2] END"),
		Setbacks:   t.leaseSQL("cq_l.setbacks"),
		DueAt:      "greatest(" + strings.Join(times, ", ") + ", " + t.leaseSQL("cq_l.not_before") + ")",
		Token:      t.leaseSQL("cq_l.token"), StartedAt: t.leaseSQL("cq_l.started_at"), LeaseEnds: t.leaseSQL("cq_l.lease_until"), End: t.leaseSQL("cq_l.dead_at"),
	}, t}, err
}

type account struct {
	observe.Account
	table *Table
}

// Place counts the rows of higher priority, and as many of each other group's as this row has before it in its own.
func (a account) Place(ctx context.Context, id string) (place int, err error) {
	t := a.table
	if t.m.Group == "" {
		return a.Account.Place(ctx, id)
	}
	err = t.db.ScanRow(ctx, t.settings(), `WITH cq_line AS MATERIALIZED (
			SELECT cq_row, dense_rank() OVER (ORDER BY cq_given DESC NULLS LAST) AS cq_level, row_number() OVER (PARTITION BY cq_given, cq_group ORDER BY cq_tie) AS cq_nth
			FROM (SELECT *, row_number() OVER () AS cq_tie FROM (`+t.nextSQL(t.layout.Load(), t.lineColumns(), "true", "@most", "")+`) cq_due) cq_numbered)
		SELECT count(*) FROM cq_line WHERE (cq_level, cq_nth) <= (SELECT cq_level, cq_nth FROM cq_line WHERE cq_row = @id::text::`+t.m.IDType+`::text LIMIT 1)`,
		store.Args{"queue": t.queue, "id": id, "most": store.LongestLine}, &place)
	return place, err
}
