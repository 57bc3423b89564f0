package adopted

import (
	"strings"

	"github.com/canaryq/canaryq/internal/store/turns"
)

// A source offers an adopted table's rows for turns.
type source struct {
	*Table
	l *layout
	// byID confines it to the rows in @ids.
	byID bool
}

func (s source) claimableSQL() string { return "(" + strings.Join(s.claimable(s.l), " OR ") + ")" }

func (s source) inSQL(rows string) string {
	return s.column(s.m.ID) + ` = ANY (ARRAY(SELECT ` + s.asID("cq_row") + ` FROM ` + rows + `))`
}

func (s source) LockSQL() string {
	return `SELECT ` + s.column(s.m.ID) + `::text FROM ` + s.m.Table.SQL() + ` WHERE ` + s.inSQL("cq_chosen") + ` AND coalesce(` + s.claimableSQL() + `, false) ` + claimLock
}

// lineColumns are what decides a row's turn. The higher cq_given is, the sooner it runs.
func (t *Table) lineColumns() []string {
	table, priority := t.turns, "0"
	if t.m.Priority != "" {
		if priority = t.column(t.m.Priority) + "::numeric"; t.m.LowPriorityFirst {
			priority = "-" + priority
		}
	}
	return []string{table.ID + " AS cq_row", table.Job.Kind + " AS cq_kind", table.Job.Group + " AS cq_group", priority + " AS cq_given"}
}

func (s source) Offer(c turns.Choice) string {
	row := c.Table.Job
	columns := s.lineColumns()
	filter := c.WantsSQL(row.Kind) + " AND (SELECT cq_most > 0 FROM cq_wanted)"
	if len(c.Limits) > 0 {
		filter += " AND " + c.RoomSQL(row, c.ShareSQL(row.Kind)) + " > 0"
	}
	if first := c.Limits.FirstSQL(c.Table, row); first != "" {
		filter += " AND (" + c.Table.ID + " = " + first + ") IS NOT FALSE"
	}
	if s.byID {
		filter += " AND " + s.column(s.m.ID) + " = ANY (@ids::text[]::" + s.m.IDType + "[])"
	}

	var with, rows string
	switch index := s.groupIndex.Load(); {
	case s.m.Group == "":
		rows = `SELECT *, row_number() OVER () AS cq_tie, row_number() OVER () = ` + c.Most + ` AS cq_edge FROM (` + s.nextSQL(s.l, columns, filter, c.Most, c.Lock) + `) cq_front`
	case index != nil && index.usable && !s.byID && !s.parkedAreDue.Load():
		with, rows = s.byGroupSQL(c, columns, filter)
	default:
		rows = s.scanSQL(c, columns, filter)
	}
	// A priority may be any number, so it is replaced by its rank.
	return with + `cq_offered AS MATERIALIZED (SELECT cq_row, cq_kind, cq_group, dense_rank() OVER (ORDER BY cq_given NULLS FIRST) AS cq_priority,
		coalesce(cq_given::text, '') AS cq_level, 0 AS cq_age, cq_tie, cq_edge FROM (` + rows + `) cq_rows)`
}

// byGroupSQL skips through an index from group to group, and reads the first few rows of each.
func (s source) byGroupSQL(c turns.Choice, columns []string, filter string) (with, rows string) {
	group := s.column(s.m.Group)
	after := func(where string) string {
		return `(SELECT ` + group + ` FROM ` + s.m.Table.SQL() + ` WHERE ` + s.waitingSQL() + ` AND ` + group + where + ` ORDER BY ` + group + ` LIMIT 1)`
	}
	// With ANY the group stays in the order, which only its index can then give.
	front := func(limit, lock string) string {
		return `SELECT * FROM (` + s.nextInSQL(s.claimable(s.l), group+", ", columns, filter+" AND "+group+" = ANY (ARRAY[cq_value])", limit, lock) + `) cq_named
			UNION ALL SELECT * FROM (` + s.nextInSQL(s.claimable(s.l), group+", ", columns, filter+" AND cq_value IS NULL AND "+group+" IS NULL", limit, lock) + `) cq_unnamed`
	}
	room := c.RoomSQL(turns.Job{Kind: "''", Group: `(coalesce(cq_value::text, '') COLLATE "C")`}, c.Most)
	return `cq_groups (cq_value) AS (SELECT ` + after(" IS NOT NULL") + ` UNION ALL SELECT ` + after(" > cq_value") + ` FROM cq_groups WHERE cq_value IS NOT NULL),
			cq_open AS MATERIALIZED (SELECT cq_value, cq_room, least(cq_room, ` + c.Most + ` / count(*) OVER () + 1) AS cq_depth
				FROM (SELECT cq_value, ` + room + ` AS cq_room FROM cq_groups OFFSET 0) cq_rooms WHERE cq_room > 0 AND EXISTS (` + front("1", "") + `)), `,
		`SELECT cq_front.*, cq_tie = cq_depth AND cq_depth < cq_room AS cq_edge
			FROM cq_open, LATERAL (SELECT *, row_number() OVER () AS cq_tie FROM (` + front("cq_depth", c.Lock) + `) cq_first_rows) cq_front`
}

// mostLocked is how many locked rows of a group a scan looks past.
const mostLocked = "1000"

// scanSQL reads every due row, and keeps the first of each group and kind.
func (s source) scanSQL(c turns.Choice, columns []string, filter string) string {
	keep := "cq_nth <= " + c.RoomSQL(turns.Job{Kind: "cq_kind", Group: "cq_group"}, c.Most)
	if c.Lock != "" {
		keep += " + " + mostLocked + " AND EXISTS (SELECT FROM " + s.m.Table.SQL() + " WHERE " + s.is("cq_row") + " LIMIT 1 " + c.Lock + ")"
	}
	return `SELECT *, false AS cq_edge FROM (SELECT *, row_number() OVER (PARTITION BY cq_group, cq_kind ORDER BY cq_given DESC NULLS LAST, cq_tie) AS cq_nth
		FROM (SELECT *, row_number() OVER () AS cq_tie FROM (` + s.nextSQL(s.l, columns, filter, "ALL", "") + `) cq_due) cq_line) cq_numbered WHERE ` + keep
}

func (s source) HeadSQL() string {
	return `SELECT ` + s.column(s.m.ID) + `::text, ` + s.kindSQL() + `, ` + s.turnSQL() + ` FROM ` + s.m.Table.SQL() + `
		WHERE ` + s.inSQL("cq_chosen") + ` AND coalesce(` + s.claimableSQL() + `, false)`
}

// FrontsSQL looks at the first 50,000 rows in line.
func (s source) FrontsSQL() string {
	row := s.turns
	due := "greatest(" + s.m.DueSinceSQL() + ", nullif(" + s.leaseSQL("cq_l.not_before") + ", '-infinity'))"
	return `cq_fronts AS (` + s.nextSQL(s.l, []string{row.ID + " AS cq_id", row.Job.Kind + " AS cq_kind", row.Job.Group + " AS cq_group", due + " AS cq_due"}, "true", "50000", "") + `)`
}

func (s source) IdleSinceSQL(id string) string {
	return `(SELECT coalesce(` + s.leaseSQL("cq_l.started_at") + `, ` + s.columnOr(s.m.CreatedAt, "timestamptz", "NULL::timestamptz") + `) FROM ` + s.m.Table.SQL() + `
		WHERE ` + s.is(id) + ` AND ` + s.claimableSQL() + ` IS NOT TRUE LIMIT 1)`
}
