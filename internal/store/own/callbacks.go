package own

import "github.com/canaryq/canaryq/internal/store"

func (t *Table) Callbacks() store.Callbacks {
	return store.Callbacks{
		DB: t.db, Queue: t.queue, Table: "canaryq.jobs", Token: "lease_token",
		IsJobSQL:  `id = cq_id::bigint AND coalesce(state = 'running' AND queue = @queue, false)`,
		LeasedSQL: `state = 'running' AND queue = @queue`, KindSQL: "kind",
	}
}
