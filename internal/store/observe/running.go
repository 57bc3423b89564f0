package observe

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/queue"
)

// searchStep is how many pages one step of the search reads: a megabyte.
const searchStep = 128

type runningSearch struct {
	mapping.Running
	source
	ByPage bool
}

// Running lists the rows that are marked as running, the oldest first.
func (w Watcher) Running(ctx context.Context, from store.Search) ([]health.RunningRow, store.Search, error) {
	m, running := w.Mapping, w.Mapping.Watching.Reading.Running
	if running.Rows == (mapping.Rows{}) {
		if m.Status.Running == "" {
			return nil, from, nil
		}
		running.Where = m.RunningSQL()
	}
	limit, err := m.Watching.RunLimit()
	if err != nil {
		return nil, from, fmt.Errorf("the mapping's stuck_after: %w", err)
	}
	source := w.source(running.Rows)
	pages := pgtype.Int8{Int64: from.Pages, Valid: from.Page > 0}
	if !running.Indexed && from.Page == 0 {
		if err := w.SQL.Bind("pages", nil, store.Args{"table": source.From.SQL()}).ScanRow(ctx, &pages); err != nil {
			return nil, from, err
		}
	}
	next := store.Search{Pages: pages.Int64}
	if pages.Valid && from.Page+searchStep < pages.Int64 {
		next.Page = from.Page + searchStep
	}
	rows := w.SQL.Bind("running rows", runningSearch{running, source, pages.Valid}, store.Args{
		"from": fmt.Sprintf("(%d,0)", from.Page), "to": fmt.Sprintf("(%d,0)", from.Page+searchStep), "found": from.Found,
		"limit": queue.CountLimit, "most": health.OddLimit,
	})
	list, err := store.Rows(ctx, rows, func(row pgx.CollectableRow) (r health.RunningRow, err error) {
		var since pgtype.Timestamptz
		var place string
		var now time.Time
		err = row.Scan(&r.ID, &r.Lane, &since, &r.Limit, &place, &now)
		r.Started = since.Time
		r.Limit += limit
		if !r.Started.IsZero() {
			r.Age = now.Sub(r.Started)
		}
		if pages.Valid {
			next.Found = append(next.Found, place)
		}
		return r, err
	})
	if err != nil {
		return nil, from, err
	}
	return list, next, nil
}
