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

// A Pruner makes one pass over what has outlived its retention. It touches no
// adopted table, and no lease that keeps a dead row from running again.
type Pruner struct {
	db      *DB
	queue   string
	keep    Retention
	expired []expiredRows
}

// Deleted rows stay in an index until a vacuum. Each batch goes on from the
// last, or it would read through them all and fall behind a busy queue.
type expiredRows struct{ table, where, order, from string }

// Pruner begins a pass over a queue.
func (db *DB) Pruner(queue string, keep Retention) *Pruner {
	return &Pruner{db: db, queue: queue, keep: keep, expired: []expiredRows{
		{"canaryq.jobs", "state = 'done' AND finished_at < now() - @done::interval", "finished_at", "-infinity"},
		{"canaryq.jobs", "state IN ('dead', 'cancelled') AND finished_at < now() - @dead::interval", "finished_at", "-infinity"},
		{"canaryq.leases", "dead_at < now() - @dead::interval AND not_before < 'infinity'", "job_id", ""},
		{"canaryq.ticks", "at < now() - interval '30 days'", "at", "-infinity"},
	}}
}

// Next deletes one batch, and reports whether there may be more.
func (p *Pruner) Next(ctx context.Context) (more bool, err error) {
	var spared bool
	err = p.db.pinned(ctx, pins{}, func(b *pgx.Batch) {
		for i, rows := range p.expired {
			b.Queue(`WITH picked AS MATERIALIZED (
					SELECT ctid, `+rows.order+` AS place FROM `+rows.table+`
					WHERE queue = @queue AND `+rows.where+` AND `+rows.order+` >= @from
					ORDER BY place LIMIT @limit FOR UPDATE SKIP LOCKED),
				gone AS (DELETE FROM `+rows.table+` WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked)) RETURNING 1)
				SELECT (SELECT count(*) FROM gone), max(place)::text FROM picked`,
				pgx.NamedArgs{"queue": p.queue, "done": p.keep.Done, "dead": p.keep.Dead, "from": rows.from, "limit": pruneBatch},
			).QueryRow(func(row pgx.Row) error {
				var deleted int
				var last *string
				err := row.Scan(&deleted, &last)
				if last != nil {
					p.expired[i].from = *last
					more, spared = more || deleted == pruneBatch, spared || deleted == 0
				}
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
	settings, err := p.db.Queue(ctx, p.queue)
	if table, adopted := p.db.Table(settings).(*adoptedTable); adopted && !settings.Watch() {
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
