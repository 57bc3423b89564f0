package observe

import (
	"context"
	"fmt"
	"math"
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

// A pageSearch goes through a table a few pages at a time. The zero value starts one.
type pageSearch struct {
	page  int64
	pages int64    // The table's length when this pass began.
	found []string // The tuple ids of what it has found, which each step reads again.
}

type runningSearch struct {
	mapping.Running
	source
	ByPage bool
}

// Running lists the rows that are marked as running. Where no index leads to them, it takes one step of a search.
func (o *Observer) Running(ctx context.Context) ([]health.RunningRow, error) {
	return o.running(ctx, o.search, searchStep)
}

// SearchAll finds every running row at once, however long the table, for [Observer.Running] to list from then on.
// If the table is too long for one statement, the search by steps goes on as before.
func (o *Observer) SearchAll(ctx context.Context) {
	steps := o.search
	if steps.pages > searchStep {
		_, _ = o.running(ctx, pageSearch{}, math.MaxInt32)
		o.search.page = steps.page
	}
}

func (o *Observer) running(ctx context.Context, from pageSearch, step int64) ([]health.RunningRow, error) {
	m, running := o.Mapping, o.Mapping.Watching.Reading.Running
	if running.Rows == (mapping.Rows{}) {
		if m.Status.Running == "" {
			return nil, nil
		}
		running.Where = m.RunningSQL()
	}
	limit, err := m.Watching.RunLimit()
	if err != nil {
		return nil, fmt.Errorf("the mapping's stuck_after: %w", err)
	}
	source := o.source(running.Rows)
	pages := pgtype.Int8{Int64: from.pages, Valid: from.page > 0}
	if !running.Indexed && from.page == 0 {
		if err := o.SQL.Bind("pages", nil, store.Args{"table": source.From.SQL()}).ScanRow(ctx, &pages); err != nil {
			return nil, err
		}
	}
	next := pageSearch{pages: pages.Int64}
	if pages.Valid && from.page+step < pages.Int64 {
		next.page = from.page + step
	}
	rows := o.SQL.Bind("running rows", runningSearch{running, source, pages.Valid}, store.Args{
		"from": fmt.Sprintf("(%d,0)", from.page), "to": fmt.Sprintf("(%d,0)", from.page+step), "found": from.found,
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
			next.found = append(next.found, place)
		}
		return r, err
	})
	if err == nil {
		o.search = next
	}
	return list, err
}
