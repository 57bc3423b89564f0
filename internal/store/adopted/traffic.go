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
	err = t.under(l).Bind("depth", nil, store.Args{"limit": queue.CountLimit}).ScanRow(ctx, &oldest)
	depth.Oldest = oldest.Time
	return depth, err
}

// Successes finds none: the table has no index to find them by.
func (*Table) Successes(context.Context) ([]health.Success, error) { return nil, nil }

// Arrivals goes by PostgreSQL's count of the table's inserts, which also sees rows
// that were done and deleted between two checks. For a queue that has only some of
// the rows, or a view, it goes by the highest id, which shows nothing if ids are random.
func (t *Table) Arrivals(ctx context.Context) (arrivals health.Arrivals, err error) {
	err = t.SQL.Bind("arrivals", nil, nil).ScanRow(ctx, &arrivals.Mark, &arrivals.Partial)
	return arrivals, err
}
