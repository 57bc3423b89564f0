package adopted

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// Depth finds the oldest of as many rows as a check counts. Without a priority, that is at the front.
func (t *Table) Depth(ctx context.Context) (health.Depth, error) {
	depth := health.Depth{Arriving: -1}
	if t.m.Priority == "" {
		return depth, nil
	}
	l, err := t.readLayout(ctx)
	if err != nil {
		return depth, err
	}
	var oldest pgtype.Timestamptz
	err = t.db.ScanRow(ctx, t.settings(), `SELECT min(cq_since) FROM (`+t.nextSQL(l, []string{t.m.DueSinceSQL() + " AS cq_since"}, "true", "@limit", "")+`) cq_line
		WHERE isfinite(cq_since)`, store.Args{"queue": t.queue, "limit": queue.CountLimit}, &oldest)
	depth.Oldest = oldest.Time
	return depth, err
}

// Successes finds none: the table has no index to find them by.
func (*Table) Successes(context.Context) ([]health.Success, error) { return nil, nil }

// Arrivals goes by PostgreSQL's count of the table's inserts, which also sees rows
// that were done and deleted between two checks. For a queue that has only some of
// the rows, or a view, it goes by the highest id, which shows nothing if ids are random.
func (t *Table) Arrivals(ctx context.Context) (arrivals health.Arrivals, err error) {
	id, whole := t.column(t.m.ID), t.m.Where == "" || t.m.Watch
	err = t.db.ScanRow(ctx, t.settings(), `
		WITH cq_inserts AS (SELECT sum(pg_stat_get_tuples_inserted(oid)) AS cq_count FROM pg_class WHERE @whole::boolean AND relkind = 'r'
			AND oid = ANY (@table::text::regclass::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(@table::text::regclass))))
		SELECT concat(cq_count, '/', (SELECT cq_id FROM (
			SELECT `+id+`::text AS cq_id, `+t.m.ScopeSQL()+` AS cq_ours FROM `+t.m.Table.SQL()+` ORDER BY `+id+` DESC LIMIT 2000) cq_newest
			WHERE cq_ours LIMIT 1)), cq_count IS NULL FROM cq_inserts`,
		store.Args{"table": t.m.Table.SQL(), "whole": whole}, &arrivals.Mark, &arrivals.Partial)
	return arrivals, err
}
