package own

import (
	"github.com/canaryq/canaryq/internal/store"
)

// unneededSQL is true of a job that has no such dependant. As a scalar subquery, it stays one lookup for each job.
func unneededSQL(such string) string {
	return `(SELECT true FROM canaryq.dependencies WHERE parent = id AND coalesce(` + such + `, false) LIMIT 1) IS NULL`
}

// Pruner begins a pass over the queue's finished jobs. It keeps a done job while a
// dependant may need its result, and a failed one until its dependants have heard.
func (t *Table) Pruner(keep store.Retention) *store.Pruner {
	return &store.Pruner{DB: t.db, Queue: t.queue, Keep: keep, Finally: t.tidy, Expired: []store.ExpiredRows{
		{Table: "canaryq.jobs", Where: "state = 'done' AND finished_at < now() - @done::interval AND " + unneededSQL("true"), Order: "finished_at", From: "-infinity"},
		{Table: "canaryq.jobs", Where: "state IN ('dead', 'cancelled') AND finished_at < now() - @dead::interval AND " + unneededSQL("parent_state IN ('unknown', 'unfinished')"), Order: "finished_at", From: "-infinity"},
	}}
}
