package observe

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/queue"
)

// A laneRange is one statement's worth of due rows.
type laneRange struct {
	mapping.Range

	whole  bool // Every row is read, since no index puts each lane's first rows in reach.
	unheld string
}

// ranges says where the due rows are. Under a policy PostgreSQL will not search an
// index by an enum, and each skip would read the whole table, so one pass does instead.
func (w Watcher) ranges(filtered bool) []laneRange {
	var ranges []laneRange
	if reading := w.Mapping.Watching.Reading; len(reading.Ranges) > 0 && !filtered {
		for _, r := range reading.Ranges {
			ranges = append(ranges, laneRange{Range: r, unheld: reading.Unheld})
		}
		return ranges
	}
	for _, branch := range w.Mapping.DueBranches() {
		ranges = append(ranges, laneRange{Range: mapping.Range{Due: branch}, whole: true})
	}
	return ranges
}

type laneRow struct {
	ID, Lane string
	Since    pgtype.Timestamptz
	Grace    time.Duration
	Long     bool
}

// readLanes adds each lane's head to the snapshot, and counts the jobs of those that are longer.
func (w Watcher) readLanes(ctx context.Context, snapshot *health.Snapshot, ranges []laneRange) error {
	heads := make([][]laneRow, len(ranges))
	err := w.DB.Batch(ctx, w.Settings, func(b *pgx.Batch) {
		for i, r := range ranges {
			store.QueueRows(b, &heads[i], w.headSQL(r), nil, pgx.RowToStructByPos)
		}
	})
	if err != nil {
		return err
	}
	backlogs, err := w.countBacklogs(ctx, ranges, heads)
	if err != nil {
		return err
	}

	var lanes []health.Lane
	var all []headRow
	index, seen, uncounted := map[health.LaneKey]int{}, map[string]bool{}, map[health.LaneKey]bool{}
	for i, r := range ranges {
		counted := map[string]bool{}
		for _, row := range heads[i] {
			key := health.LaneKey{Name: row.Lane}
			if r.Scheduled {
				key = health.LaneKey{Scheduled: true}
			}
			if _, ok := index[key]; !ok {
				index[key], lanes = len(lanes), append(lanes, health.Lane{LaneKey: key})
			}
			lane := &lanes[index[key]]
			lane.Long, lane.Grace = lane.Long || row.Long, max(lane.Grace, row.Grace)
			switch n, long := backlogs[i].jobs[row.Lane]; {
			case r.Repeats:
			case !long:
				lane.Due++
			case !counted[row.Lane]:
				lane.Due, counted[row.Lane], uncounted[key] = lane.Due+n, true, uncounted[key] || backlogs[i].cut
			}
			if !seen[row.ID] {
				seen[row.ID] = true
				job := health.Waiting{ID: row.ID, Kind: w.Queue, Turn: strconv.FormatInt(row.Since.Time.UnixMicro(), 10)}
				lane.Head = append(lane.Head, health.Queued{Waiting: job, Place: len(all)})
				all = append(all, headRow{ID: job.ID, Kind: job.Kind, Turn: job.Turn, Since: row.Since})
			}
		}
	}
	due := 0
	for i, lane := range lanes {
		due += lane.Due
		if uncounted[lane.LaneKey] {
			lanes[i].Due, due = 0, queue.CountLimit
		}
	}
	snapshot.Watched.Lanes = slices.DeleteFunc(lanes, func(lane health.Lane) bool { return len(lane.Head) == 0 })
	snapshot.Head, snapshot.OldestDue = waiting(all)
	snapshot.Head, snapshot.Counts.Due = snapshot.Head[:min(len(all), health.HeadLength)], min(due, queue.CountLimit)
	return nil
}

// A backlog has the number of due rows in each long lane of one range.
type backlog struct {
	jobs map[string]int
	cut  bool // Counting stopped at the limit.
}

func (w Watcher) countBacklogs(ctx context.Context, ranges []laneRange, heads [][]laneRow) ([]backlog, error) {
	backlogs := make([]backlog, len(ranges))
	long := map[int][]string{}
	for i, r := range ranges {
		backlogs[i].jobs = map[string]int{}
		for _, row := range heads[i] {
			if _, known := backlogs[i].jobs[row.Lane]; row.Long && !r.Repeats && !known {
				backlogs[i].jobs[row.Lane], long[i] = 0, append(long[i], row.Lane)
			}
		}
	}
	if len(long) == 0 {
		return backlogs, nil
	}
	return backlogs, w.DB.Batch(ctx, w.Settings, func(b *pgx.Batch) {
		for i, lanes := range long {
			b.Queue(w.countSQL(ranges[i]), pgx.NamedArgs{"lanes": lanes}).Query(func(rows pgx.Rows) error {
				var lane string
				var n, total int
				_, err := pgx.ForEachRow(rows, []any{&lane, &n}, func() error {
					if total += n; slices.Contains(lanes, lane) {
						backlogs[i].jobs[lane] = n
					}
					return nil
				})
				backlogs[i].cut = total >= queue.CountLimit
				return err
			})
		}
	})
}

// headSQL selects the first due rows of each lane in a range, as laneRows.
func (w Watcher) headSQL(r laneRange) string {
	m, reading := w.Mapping, w.Mapping.Watching.Reading
	table, id, _ := w.source(r.Rows)
	order := cmp.Or(r.Order, reading.Order, m.OrderSQL())
	head := strconv.Itoa(health.HeadLength)

	rows := w.rangeSQL(r)
	if inOrder := r.Order != "" && w.holdsOneLane(r); !r.whole && (r.unheld != "" || !inOrder) {
		// It keeps the table's name, by which a condition's subquery refers to the row.
		rows = `(SELECT * FROM ` + rows + orderBy(r.Order) + ` LIMIT ` + mapping.WindowSQL + `) ` + mapping.Quote(table.Name) +
			` WHERE ` + cmp.Or(r.unheld, "true")
	}
	// One row more than the head says that the lane is long.
	columns := id + `::text AS cq_id, ` + w.laneSQL() + ` AS cq_lane, (` + cmp.Or(r.DueAt, reading.DueAt, w.DueAtSQL) + `)::timestamptz AS cq_since, ` +
		`coalesce(` + cmp.Or(reading.Grace, "NULL") + `, interval '0') AS cq_grace`
	ranked := `SELECT *, row_number() OVER () AS cq_place, row_number() OVER () AS cq_rank
		FROM (SELECT ` + columns + ` FROM ` + rows + orderBy(order) + ` LIMIT ` + head + ` + 1) cq_first`
	if !w.holdsOneLane(r) {
		ranked = `SELECT *, row_number() OVER (PARTITION BY cq_lane ORDER BY cq_place) AS cq_rank
			FROM (SELECT *, row_number() OVER () AS cq_place FROM (SELECT ` + columns + ` FROM ` + rows + orderBy(order) + `) cq_first) cq_placed`
	}
	// A lane may also go on beyond a full window.
	long := `max(cq_rank) OVER (PARTITION BY cq_lane) > ` + head
	if !r.whole && !w.holdsOneLane(r) {
		long += ` OR max(cq_place) OVER () = ` + mapping.WindowSQL
	}
	return w.keysSQL(r) + ` SELECT cq_head.* FROM cq_keys, LATERAL (
		SELECT cq_id, cq_lane, cq_since, cq_grace, cq_long FROM (SELECT *, ` + long + ` AS cq_long FROM (` + ranked + `) cq_ranked) cq_marked
		WHERE cq_rank <= ` + head + ` ORDER BY cq_place) cq_head`
}

// countSQL counts a range's due rows by lane, up to a limit for all of them together.
func (w Watcher) countSQL(r laneRange) string {
	keys := "true"
	if i := slices.Index(r.Keys, w.Mapping.Watching.Lane); i >= 0 {
		keys = keyName(i) + "::text = ANY (@lanes::text[])"
	}
	lane := "''"
	if column := w.Mapping.Watching.Lane; column != "" {
		lane = mapping.Quote(column)
	}
	return w.keysSQL(r) + ` SELECT ` + w.laneSQL() + `, count(*) FROM (
		SELECT cq_due.* FROM cq_keys, LATERAL (SELECT ` + lane + ` FROM ` + w.rangeSQL(r) + orderBy(r.Order) + ` OFFSET 0) cq_due
		WHERE ` + keys + ` LIMIT ` + strconv.Itoa(queue.CountLimit) + `) cq_counted GROUP BY ` + cmp.Or(strings.Trim(lane, "'"), "1")
}

func (w Watcher) holdsOneLane(r laneRange) bool {
	lane := w.Mapping.Watching.Lane
	return lane == "" || slices.Contains(r.Keys, lane)
}

// rangeSQL is the FROM and WHERE of the due rows that have the keys of the current row of cq_keys.
func (w Watcher) rangeSQL(r laneRange) string {
	table, _, scope := w.source(r.Rows)
	conditions := []string{"(" + cmp.Or(r.Where, "true") + ")", "(" + cmp.Or(r.Due, "true") + ")"}
	if !r.whole { // A whole pass has the scope in its Due.
		conditions = append(conditions, scope)
	}
	for i, key := range r.Keys {
		conditions = append(conditions, mapping.Quote(key)+" = "+keyName(i))
	}
	return table.SQL() + " WHERE " + strings.Join(conditions, " AND ")
}

// keysSQL lists the values of a range's keys as cq_keys, with one index search for each.
func (w Watcher) keysSQL(r laneRange) string {
	if len(r.Keys) == 0 {
		return `WITH cq_keys AS (SELECT)`
	}
	var columns, names []string
	for i, key := range r.Keys {
		columns, names = append(columns, mapping.Quote(key)), append(names, keyName(i))
	}
	table, _, _ := w.source(r.Rows)
	keys, last := strings.Join(columns, ", "), strings.Join(names, ", ")
	first := func(condition string) string {
		return `(SELECT ` + keys + ` FROM ` + table.SQL() + ` WHERE (` + cmp.Or(r.Where, "true") + `) AND ` + condition + ` ORDER BY ` + keys + ` LIMIT 1)`
	}
	return `WITH RECURSIVE cq_keys (` + last + `) AS (` + first(columns[0]+" IS NOT NULL") + `
		UNION ALL SELECT cq_next.* FROM cq_keys, LATERAL ` + first("("+keys+") > ("+last+")") + ` cq_next)`
}

func keyName(i int) string { return "cq_key_" + strconv.Itoa(i) }

func orderBy(keys string) string {
	if keys == "" {
		return ""
	}
	return " ORDER BY " + keys
}
