package own

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// Depth reads both ends of each priority's part of the line, as jobs of a higher
// priority can keep an old one from ever reaching the front.
func (t *Table) Depth(ctx context.Context) (depth health.Depth, err error) {
	var oldest pgtype.Timestamptz
	err = t.SQL.Bind("depth", nil, nil).ScanRow(ctx, &oldest, &depth.Arriving)
	depth.Oldest = oldest.Time
	return depth, err
}

// Successes sums up the latest jobs to be done.
func (t *Table) Successes(ctx context.Context) ([]health.Success, error) {
	return store.Rows(ctx, t.SQL.Bind("successes", nil, nil), pgx.RowToStructByPos[health.Success])
}

// Arrivals looks among the table's newest rows, and at the newest end of each of
// the queue's indexes, since other queues may have added any number since.
func (t *Table) Arrivals(ctx context.Context) (arrivals health.Arrivals, err error) {
	err = t.SQL.Bind("arrivals", nil, nil).ScanRow(ctx, &arrivals.Ago)
	return arrivals, err
}
