package observe

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/limits"
	"github.com/canaryq/canaryq/queue"
)

// These read what a snapshot leaves out of a queue's comings and goings, and only when a verdict hangs on it.

// Depth looks behind the front of a long line, as jobs of a higher priority can keep an old one from ever reaching it.
func (o *Observer) Depth(ctx context.Context) (depth health.Depth, err error) {
	depth.Arriving = -1
	var oldest pgtype.Timestamptz
	statement := o.SQL.Bind("depth", nil, store.Args{"limit": queue.CountLimit})
	if o.Own {
		err = statement.ScanRow(ctx, &oldest, &depth.Arriving)
	} else if o.Mapping.Priority != "" {
		err = statement.ScanRow(ctx, &oldest)
	}
	depth.Oldest = oldest.Time
	return depth, err
}

// Successes sums up the latest jobs to be done, by kind. An adopted table has no index to find them by.
func (o *Observer) Successes(ctx context.Context) ([]health.Success, error) {
	if !o.Own {
		return nil, nil
	}
	return store.Rows(ctx, o.SQL.Bind("successes", nil, nil), pgx.RowToStructByPos[health.Success])
}

// Arrivals dates the newest job of canaryq.jobs. It also looks at the newest end of each of the
// queue's indexes, since other queues may have added any number of rows since.
//
// For an adopted table it goes by PostgreSQL's count of inserts, which also sees rows
// that were done and deleted between two checks. For a queue that has only some of
// the rows, or a view, it goes by the highest id, which shows nothing if ids are random.
func (o *Observer) Arrivals(ctx context.Context) (arrivals health.Arrivals, err error) {
	columns := []any{&arrivals.Mark, &arrivals.Partial}
	if o.Own {
		columns = []any{&arrivals.Ago}
	}
	err = o.SQL.Bind("arrivals", nil, nil).ScanRow(ctx, columns...)
	return arrivals, err
}

// LongestHold finds the due job that has been held for longest by a limit under
// which no job has started meanwhile. A rate always moves, so it holds none in this way.
func (o *Observer) LongestHold(ctx context.Context) (hold health.Hold, err error) {
	found, err := limits.Read(ctx, o.SQL)
	if err == nil && found.HasMost() {
		err = o.SQL.Bind("longest hold", found, nil).Each(ctx, []any{&hold.JobID, &hold.For}, func() error { return nil })
	}
	return hold, err
}
