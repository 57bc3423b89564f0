package own

import (
	"github.com/canaryq/canaryq/internal/store"
)

// Pruner begins a pass over the queue's finished jobs.
func (t *Table) Pruner(keep store.Retention) *store.Pruner {
	return &store.Pruner{DB: t.db, Queue: t.queue, Keep: keep, Expired: []store.ExpiredRows{
		{Table: "canaryq.jobs", Where: "state = 'done' AND finished_at < now() - @done::interval", Order: "finished_at", From: "-infinity"},
		{Table: "canaryq.jobs", Where: "state IN ('dead', 'cancelled') AND finished_at < now() - @dead::interval", Order: "finished_at", From: "-infinity"},
		{Table: "canaryq.ticks", Where: "at < now() - interval '30 days'", Order: "at", From: "-infinity"},
	}}
}
