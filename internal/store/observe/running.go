package observe

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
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

// pagesSQL is the length of the table, or of its longest partition. It is NULL if
// rows cannot be read by their place, as in a view or with grants on columns only.
const pagesSQL = `SELECT CASE WHEN bool_and(relkind IN ('r', 'p')) AND has_table_privilege(@table::text::regclass, 'SELECT')
		THEN max(pg_relation_size(oid)) / current_setting('block_size')::integer END
	FROM pg_class WHERE oid = ANY (@table::text::regclass::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(@table::text::regclass)))`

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
	table, id, scope := w.source(running.Rows)
	pages := pgtype.Int8{Int64: from.Pages, Valid: from.Page > 0}
	if !running.Indexed && from.Page == 0 {
		if err := w.DB.ScanRow(ctx, w.Settings, pagesSQL, store.Args{"table": table.SQL()}, &pages); err != nil {
			return nil, from, err
		}
	}
	lane := w.laneSQL()
	if running.Lane != "" && m.Watching.Lane != "" {
		lane = "coalesce(" + running.Lane + ", '')"
	}
	rows := func(place, condition string) string {
		return `(SELECT ` + id + `::text AS cq_id, ` + lane + ` AS cq_lane, (` + cmp.Or(running.Since, "NULL") + `)::timestamptz AS cq_since,
			coalesce(` + cmp.Or(running.Timeout, "NULL") + `, interval '0') AS cq_timeout, ` + place + ` AS cq_place
			FROM ` + table.SQL() + ` WHERE (` + cmp.Or(running.Where, "true") + `) AND ` + scope + ` AND ` + condition + ` LIMIT ` + strconv.Itoa(queue.CountLimit) + `)`
	}
	found := rows("''", "true")
	next := store.Search{Pages: pages.Int64}
	if pages.Valid {
		found = rows("ctid::text", "ctid >= @from::text::tid AND ctid < @to::text::tid") + " UNION " + rows("ctid::text", "ctid = ANY (@found::text[]::tid[])")
		if next.Page = from.Page + searchStep; next.Page >= pages.Int64 {
			next.Page = 0
		}
	}
	list, err := store.Collect(ctx, w.DB, w.Settings, `SELECT *, now() FROM (`+found+`) cq_running ORDER BY cq_since, cq_id LIMIT `+strconv.Itoa(health.OddLimit),
		store.Args{"from": fmt.Sprintf("(%d,0)", from.Page), "to": fmt.Sprintf("(%d,0)", from.Page+searchStep), "found": from.Found},
		func(row pgx.CollectableRow) (health.RunningRow, error) {
			var r health.RunningRow
			var since pgtype.Timestamptz
			var place string
			var now time.Time
			err := row.Scan(&r.ID, &r.Lane, &since, &r.Limit, &place, &now)
			if r.Started, r.Limit = since.Time, r.Limit+limit; !r.Started.IsZero() {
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
