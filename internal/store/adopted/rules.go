package adopted

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/queue"
)

// branches are predicates that together pick what a claim may take, one index range each.
func (t *Table) branches(s state) []string {
	branches := t.m.DueBranches()
	if t.m.Watch {
		return branches
	}
	for i := range branches {
		branches[i] += "\nAND " + t.ofLease(leaseIsFree) + " IS NOT FALSE" + s.NewTimesDue
	}
	if s.ParkedAreDue {
		branches = append(branches, fmt.Sprintf("%s = ANY (ARRAY(SELECT %s FROM %s))\nAND coalesce(%s, false)",
			t.column(t.m.ID), t.asID("cq_l.job_id"), dueParked, t.m.RunningSQL()))
	}
	return branches
}

func (t *Table) claimable(s state) string { return "(" + strings.Join(t.branches(s), "\nOR ") + ")" }

// rules say whether a row may be claimed. The one rule on the row itself is the claim's own predicate, which
// a claim takes branch by branch to stay in the index. The rules before it tell apart the rows that break it.
func (t *Table) rules(s state) store.Rules {
	m, claimable := t.m, t.claimable(s)
	unless := func(reason queue.Reason, found string) store.Rule {
		return store.Rule{Must: claimable + "\nOR (" + found + ") IS NOT TRUE", Otherwise: reason, Implied: true}
	}
	finished := "(" + m.Status.ReadySQL() + " OR " + m.Status.ClaimedSQL() + ") IS NOT TRUE OR " + t.ofLease("cq_l.not_before = 'infinity'")
	// A refused row may be claimable again by now, but its next claim will fare no better.
	refused := m.DueSQL() + " AND " + t.ofLease("cq_l.refused_at IS NOT NULL")
	return slices.Concat(store.Rules{
		unless(queue.ReasonUnknownStatus, "("+m.Status.KnownSQL()+") IS NOT TRUE"),
		unless(queue.ReasonFinished, finished),
		unless(queue.ReasonRunning, t.ofLease("cq_l.token IS NOT NULL")),
		unless(queue.ReasonOrphaned, m.RunningSQL()+" AND "+t.ofLease("cq_l.parked")+" IS NOT TRUE"),
	}, store.WaitRules(t.suspendedRun()), store.Rules{
		{Must: "(" + refused + ") IS NOT TRUE", Otherwise: queue.ReasonClaimsFail, Detail: "refusal", Implied: true},
		{Must: claimable, Otherwise: queue.ReasonNotDue},
	}, store.WorkerRules(t.kind()))
}

// Account applies the rules to single rows. The table is for nothing else afterwards.
func (t *Table) Account(ctx context.Context) (*observe.Observer, error) {
	if _, err := t.readLayout(ctx); err != nil {
		return nil, err
	}
	t.parkedAreDue.Store(true) // A worker spares itself that branch while it is empty.
	return t.Observer(), nil
}
