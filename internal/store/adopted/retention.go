package adopted

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// Pruner begins a pass over the queue's leases. It touches neither the table
// nor a lease that keeps a dead row from running again.
func (t *Table) Pruner(keep store.Retention) *store.Pruner {
	pruner := &store.Pruner{DB: t.db, Queue: t.queue, Keep: keep, Expired: []store.ExpiredRows{
		{Table: "canaryq.leases", Where: "dead_at < now() - @dead::interval AND not_before < 'infinity'", Order: "job_id"},
	}}
	if !t.m.Watch {
		pruner.Finally = t.forgetDeparted
	}
	return pruner
}

// forgetDeparted drops the attempts of rows that the application has deleted,
// replaced or finished, which would otherwise hold back a later row with the same id.
func (t *Table) forgetDeparted(ctx context.Context) (more bool, err error) {
	ours := "(" + t.m.Status.ReadySQL() + " OR " + t.m.Status.ClaimedSQL() + " OR " + t.m.Status.FailedSQL() + `) AND CASE
		WHEN cq_l.not_before = 'infinity' AND starts_with(cq_l.digest, ` + t.digestPrefixSQL() + `) THEN cq_l.digest = ` + t.digestSQL() + ` ELSE true END`
	type departed struct {
		ID     string
		Unseen bool
	}
	rows, err := store.Collect(ctx, t.db, t.settings(), `SELECT job_id, cq_ours IS NULL FROM canaryq.leases cq_l, LATERAL (
			SELECT bool_or(coalesce(`+ours+`, false)) AS cq_ours FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+`) cq_row
		WHERE queue = @queue AND token IS NULL AND cq_ours IS NOT TRUE LIMIT @limit`,
		pgx.NamedArgs{"queue": t.queue, "limit": store.PruneBatch}, pgx.RowToStructByPos[departed])
	if len(rows) == 0 {
		return false, err
	}
	var ids, unseen []string
	for _, row := range rows {
		if ids = append(ids, row.ID); row.Unseen {
			unseen = append(unseen, row.ID)
		}
	}
	if len(unseen) > 0 {
		if hidden, err := t.Observer().AnyHidden(ctx, unseen); hidden || err != nil {
			return false, err
		}
	}
	err = t.db.Exec(ctx, t.settings(), `DELETE FROM canaryq.leases WHERE queue = @queue AND job_id = ANY (@ids::text[]) AND token IS NULL`,
		pgx.NamedArgs{"queue": t.queue, "ids": ids})
	return err == nil && len(rows) == store.PruneBatch, err
}
