package adopted

import "github.com/canaryq/canaryq/internal/store"

func (t *Table) Callbacks() store.Callbacks {
	return store.Callbacks{
		DB: t.db, Queue: t.queue, Table: "canaryq.leases", Token: "token", IsJobSQL: `queue = @queue AND job_id = cq_id`,
		LeasedSQL: `queue = @queue AND token IS NOT NULL`,
		KindSQL:   `(SELECT ` + t.kindSQL() + ` FROM ` + t.m.Table.SQL() + ` WHERE ` + t.is("cq_l.job_id") + ` LIMIT 1)`,
	}
}
