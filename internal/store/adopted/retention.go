package adopted

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// Pruner begins a pass over the queue's leases. It never touches the table.
func (t *Table) Pruner(keep store.Retention) *store.Pruner {
	pruner := &store.Pruner{DB: t.db, Queue: t.queue, Keep: keep, Expired: []store.ExpiredRows{
		{Table: "canaryq.leases", Where: "dead_at < now() - @dead::interval AND not_before < 'infinity'", Order: "job_id"},
	}}
	if !t.m.Watch {
		pruner.Finally = func(ctx context.Context) (bool, error) {
			if more, err := t.shrinkDead(ctx, keep.Dead); more || err != nil {
				return more, err
			}
			return t.forgetDeparted(ctx)
		}
	}
	return pruner
}

// shrinkDead deals with the old leases that keep a dead row from running again.
// One goes if the row itself now says that it is over. Otherwise it loses its
// errors, so what stays is one short entry for each such row that the table still has.
func (t *Table) shrinkDead(ctx context.Context, keep time.Duration) (more bool, err error) {
	err = t.db.ScanRow(ctx, t.settings(), `WITH cq_old AS MATERIALIZED (
			SELECT cq_l.ctid AS cq_place, cq_over FROM canaryq.leases cq_l, LATERAL (
				SELECT coalesce(bool_and((`+t.m.ScopeSQL()+`) IS NOT TRUE) AND `+t.marksFailureSQL()+`, false) AS cq_over
				FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+`) cq_row
			WHERE cq_l.queue = @queue AND cq_l.not_before = 'infinity' AND cq_l.dead_at < now() - @keep::interval AND cq_l.errors IS NOT NULL
			LIMIT @limit FOR UPDATE OF cq_l SKIP LOCKED),
		cq_gone AS (DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_old WHERE cq_over))),
		cq_shrunk AS (UPDATE canaryq.leases SET errors = NULL WHERE ctid = ANY (ARRAY(SELECT cq_place FROM cq_old WHERE NOT cq_over)))
		SELECT count(*) = @limit FROM cq_old`, store.Args{"queue": t.queue, "keep": keep, "limit": store.PruneBatch}, &more)
	return more, err
}

// marksFailureSQL says whether the last failure writes something by which a
// scope can leave the row out. Any other row may come back into the scope.
func (t *Table) marksFailureSQL() string {
	return strconv.FormatBool(t.m.FailedAt+t.m.AttemptsLeft != "")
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
		store.Args{"queue": t.queue, "limit": store.PruneBatch}, pgx.RowToStructByPos[departed])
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
	err = t.db.Exec(ctx, t.settings(), `DELETE FROM canaryq.leases WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM canaryq.leases WHERE queue = @queue AND job_id = ANY (@ids::text[]) AND token IS NULL FOR UPDATE SKIP LOCKED))`,
		store.Args{"queue": t.queue, "ids": ids})
	return err == nil && len(rows) == store.PruneBatch, err
}
