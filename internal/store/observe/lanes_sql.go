package observe

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/queue"
)

// headSQL selects the first due rows of each lane in a range, and one more, as laneRows.
func (w Watcher) headSQL(r laneRange) string {
	m, reading := w.Mapping, w.Mapping.Watching.Reading
	table, id, _ := w.source(r.Rows)
	order, head := orderBy(cmp.Or(r.Order, reading.Order, m.OrderSQL())), strconv.Itoa(health.HeadLength)
	// Each subquery keeps the table's name, by which a condition refers to the row.
	from := func(query string) string { return "(" + query + ") " + mapping.Quote(table.Name) }

	rows := w.rangeSQL(r)
	if inOrder := r.Order != "" && w.readsFront(r); !r.whole && (r.unheld != "" || !inOrder) {
		rows = from(`SELECT * FROM `+rows+orderBy(r.Order)+` LIMIT `+mapping.WindowSQL) + ` WHERE ` + cmp.Or(r.unheld, "true")
	}
	// Only what is needed of a row is selected, as the role may have no right to its other columns.
	lane := "NULL"
	if m.Watching.Lane != "" {
		lane = mapping.Quote(m.Watching.Lane)
	}
	ordered := `SELECT ` + id + ` AS cq_id, ` + lane + `, ` + "(" + cmp.Or(r.DueAt, reading.DueAt, w.DueAtSQL) + `) AS cq_since, ` +
		cmp.Or(reading.Grace, "NULL::interval") + ` AS cq_grace FROM ` + rows + order
	columns := `cq_id::text, ` + w.laneSQL() + `, cq_since::timestamptz, coalesce(cq_grace, interval '0')`
	first := `SELECT ` + columns + `, row_number() OVER () > ` + head + `, false FROM ` + from(ordered+` LIMIT `+head+` + 1`)
	if !w.readsFront(r) {
		last := "false"
		if !r.whole {
			last = `cq_place = ` + mapping.WindowSQL
		}
		placed := from(`SELECT *, row_number() OVER () AS cq_place FROM ` + from(ordered))
		first = `SELECT ` + columns + `, cq_rank > ` + head + `, ` + last + ` FROM ` +
			from(`SELECT *, row_number() OVER (PARTITION BY `+lane+` ORDER BY cq_place) AS cq_rank FROM `+placed) +
			` WHERE cq_rank <= ` + head + ` + 1 OR ` + last + ` ORDER BY cq_place`
	}
	return w.keysSQL(r) + ` SELECT cq_head.* FROM cq_keys, LATERAL (` + first + `) cq_head`
}

// readsFront reports whether the first rows of a range will do, whichever lanes they are in.
func (w Watcher) readsFront(r laneRange) bool {
	return w.holdsOneLane(r) || r.Scheduled || r.Repeats || w.Mapping.Watching.Reading.OneLine
}

// countSQL counts a range's due rows by lane, and the rows that it read, up to a limit for all lanes together.
func (w Watcher) countSQL(r laneRange) string {
	keys := "true"
	if i := slices.Index(r.Keys, w.Mapping.Watching.Lane); i >= 0 {
		keys = keyName(i) + "::text = ANY (@lanes::text[])"
	}
	table, _, _ := w.source(r.Rows)
	columns, unheld, groupBy := "", "true", ""
	if lane := w.Mapping.Watching.Lane; lane != "" {
		columns, groupBy = mapping.Quote(lane), " GROUP BY "+mapping.Quote(lane)
	} else if r.unheld != "" { // With no lanes to pick from, a paused queue would be counted too.
		columns, unheld = "*", r.unheld
	}
	return w.keysSQL(r) + ` SELECT ` + w.laneSQL() + `, count(*) FILTER (WHERE ` + unheld + `), count(*) FROM (
		SELECT cq_due.* FROM cq_keys, LATERAL (SELECT ` + columns + ` FROM ` + w.rangeSQL(r) + orderBy(r.Order) + ` OFFSET 0) cq_due
		WHERE ` + keys + ` LIMIT ` + strconv.Itoa(queue.CountLimit) + `) ` + mapping.Quote(table.Name) + groupBy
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
