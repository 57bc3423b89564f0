package own

import (
	"context"
	"slices"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/turns"
	"github.com/canaryq/canaryq/queue"
)

const (
	readySQL = `state = 'ready'`
	dueSQL   = `run_at <= now()`
	// promotableSQL picks the jobs that are due, and are made ready at the next check.
	promotableSQL = `state = 'scheduled' AND ` + dueSQL
	hasExpiredSQL = `expires_at <= now() AND started_at IS NULL`
)

// rules say whether a job of canaryq.jobs may be claimed, by a claimer of these kinds.
// The queue's limits add rules of their own.
func rules(kinds store.KindFilter) store.Rules {
	return slices.Concat(store.Rules{
		{Must: `state NOT IN ('done', 'dead', 'cancelled', 'canary')`, Otherwise: queue.ReasonFinished, Detail: "note", Implied: true},
		{Must: `state <> 'running'`, Otherwise: queue.ReasonRunning, Implied: true},
		{Must: `(` + hasExpiredSQL + `) IS NOT TRUE`, Otherwise: queue.ReasonExpired},
		{Must: `state <> 'waiting'`, Otherwise: queue.ReasonDependency, Detail: parentsSQL, Implied: true},
		// now() is when the transaction began. By that, a slow claim would pass over an urgent job that has come due since.
		{Must: `run_at <= clock_timestamp()`, Otherwise: queue.ReasonNotDue},
	}, store.WorkerRules(kinds, "kind"), store.Rules{
		{Must: readySQL, Otherwise: queue.ReasonInLine},
	})
}

// lineSQL picks the jobs that would be claimed but for an order or a missing
// handler. A check follows them, and raises an alarm if claims pass them over.
func lineSQL() string {
	return rules(store.KindFilter{}).Except(queue.ReasonPaused, queue.ReasonStopped, queue.ReasonNoHandler).ClaimableSQL()
}

// Account applies the rules to single jobs.
func (t *Table) Account(ctx context.Context) (store.Account, error) {
	limits, err := turns.Read(ctx, t.db, t.queue)
	return account{observe.Account{
		Observer: t.observer(),
		Rules: func(kinds store.KindFilter) store.Rules {
			return append(rules(kinds).Except(queue.ReasonInLine), limits.Rules(forTurns)...)
		},
		Kind: "kind", State: "state", Attempts: "attempts", LastError: "nullif(errors -> -1 ->> 'error', note)", CancelledBy: "cancelled_by",
		DueAt: "run_at", StartedAt: "started_at", LeaseEnds: "lease_until", End: "finished_at", Token: "lease_token", Setbacks: "setbacks",
	}}, err
}

// QueueOf returns the queue of the job with this id, or "" if the role sees none.
func QueueOf(ctx context.Context, db *store.DB, id int64) (name string, err error) {
	err = db.ScanRow(ctx, store.TxSettings{}, `SELECT coalesce((SELECT queue FROM canaryq.jobs WHERE id = @id AND id <> 0), '')`,
		store.Args{"id": id}, &name)
	return name, err
}
