package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// pruneBatch keeps each delete short, so that it holds up no claim.
const pruneBatch = 1000

// ErrDeletesLost means that old jobs stay, with no error from PostgreSQL.
var ErrDeletesLost = errors.New("a policy or trigger discards the delete; see `canaryq doctor`")

// Retention is how long finished jobs are kept. Cancelled ones count as dead.
type Retention struct{ Done, Dead time.Duration }

// Prune deletes one batch of what has outlived its retention, and reports
// whether there may be more. It touches no adopted table, and no lease that
// keeps a dead row from running again.
func (db *DB) Prune(ctx context.Context, queue string, keep Retention) (more bool, err error) {
	var deleted int
	var spared bool
	args := pgx.NamedArgs{"queue": queue, "done": keep.Done, "dead": keep.Dead, "limit": pruneBatch}
	err = db.pinned(ctx, pins{}, func(b *pgx.Batch) {
		for _, expired := range []struct{ table, where string }{
			{"canaryq.jobs", "state = 'done' AND finished_at < now() - @done::interval"},
			{"canaryq.jobs", "state IN ('dead', 'cancelled') AND finished_at < now() - @dead::interval"},
			{"canaryq.leases", "dead_at < now() - @dead::interval AND not_before < 'infinity'"},
			{"canaryq.ticks", "at < now() - interval '30 days'"},
		} {
			b.Queue(`WITH picked AS MATERIALIZED (
					SELECT ctid FROM `+expired.table+` WHERE queue = @queue AND `+expired.where+` LIMIT @limit FOR UPDATE SKIP LOCKED),
				gone AS (DELETE FROM `+expired.table+` WHERE ctid = ANY (ARRAY(TABLE picked)) RETURNING 1)
				SELECT count(*), (SELECT count(*) FROM picked) FROM gone`, args).QueryRow(func(row pgx.Row) error {
				var picked int
				err := row.Scan(&deleted, &picked)
				more, spared = more || deleted == pruneBatch, spared || deleted == 0 && picked > 0
				return err
			})
		}
	})
	switch {
	case err != nil:
		return false, err
	case spared:
		return false, ErrDeletesLost
	case more:
		return true, nil
	}
	settings, err := db.Queue(ctx, queue)
	if table, adopted := db.Table(settings).(*adoptedTable); adopted && !settings.Watch() {
		return table.forgetDeparted(ctx)
	}
	return false, err
}

// forgetDeparted drops the attempts of rows that the application has deleted,
// replaced or finished, which would otherwise hold back a later row with the same id.
func (t *adoptedTable) forgetDeparted(ctx context.Context) (more bool, err error) {
	ours := "(" + t.m.Status.ReadySQL() + " OR " + t.m.Status.ClaimedSQL() + " OR " + t.m.Status.FailedSQL() + `) AND CASE
		WHEN cq_l.not_before = 'infinity' AND starts_with(cq_l.digest, ` + t.digestPrefixSQL() + `) THEN cq_l.digest = ` + t.digestSQL() + ` ELSE true END`
	type departed struct {
		ID     string
		Unseen bool
	}
	rows, err := collect(ctx, t.db, t.pins(), `SELECT job_id, cq_ours IS NULL FROM canaryq.leases cq_l, LATERAL (
			SELECT bool_or(coalesce(`+ours+`, false)) AS cq_ours FROM `+t.m.Table.SQL()+` WHERE `+t.is("cq_l.job_id")+`) cq_row
		WHERE queue = @queue AND token IS NULL AND cq_ours IS NOT TRUE LIMIT @limit`,
		pgx.NamedArgs{"queue": t.queue, "limit": pruneBatch}, pgx.RowToStructByPos[departed])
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
		if hidden, err := t.Eyes().anyHidden(ctx, unseen); hidden || err != nil {
			return false, err
		}
	}
	err = t.db.exec(ctx, t.pins(), `DELETE FROM canaryq.leases WHERE queue = @queue AND job_id = ANY (@ids::text[]) AND token IS NULL`,
		pgx.NamedArgs{"queue": t.queue, "ids": ids})
	return err == nil && len(rows) == pruneBatch, err
}
