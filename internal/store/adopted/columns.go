package adopted

import "github.com/canaryq/canaryq/internal/store/mapping"

// column qualifies a column, for use beside canaryq.leases.
func (t *Table) column(name string) string { return t.m.Table.SQL() + "." + mapping.Quote(name) }

// columnOr reads a column that the mapping may lack.
func (t *Table) columnOr(name, sqlType, absent string) string {
	if name == "" {
		return absent
	}
	return "coalesce(" + t.column(name) + "::" + sqlType + ", " + absent + ")"
}

// asID casts an id's text form. The collation of canaryq.leases would rule out the table's index.
func (t *Table) asID(text string) string {
	return "(" + text + ` COLLATE "default")::` + t.m.IDType
}

// is matches the row whose id has this text form.
func (t *Table) is(id string) string { return t.column(t.m.ID) + " = " + t.asID(id) }

// keySQL selects cq_key, the id in its column's type, for [Table.hasKey]. Under a
// policy, PostgreSQL searches no index by a join's condition that has a cast.
func (t *Table) keySQL(id string) string { return t.asID(id) + " AS cq_key" }

func (t *Table) hasKey() string { return t.column(t.m.ID) + " = cq_key" }

func (t *Table) kindSQL() string { return t.columnOr(t.m.Kind, "text", "@queue::text") }

// groupSQL is the row's group, which is empty if it has none.
func (t *Table) groupSQL() string { return "(" + t.columnOr(t.m.Group, "text", "''") + ` COLLATE "C")` }

// bornSQL is the row's creation time as text, or empty.
func (t *Table) bornSQL() string { return t.columnOr(t.m.CreatedAt, "text", "''") }

// countSQL reads a count that the mapping may lack. No value in it can overflow a lease.
func (t *Table) countSQL(name string) string {
	if name == "" {
		return "0"
	}
	return "least(greatest(" + t.column(name) + ", 0), 1000000000)::integer"
}

// maxAttemptsSQL is the row's own limit while it is on this attempt, or zero.
func (t *Table) maxAttemptsSQL(attempt string) string {
	limit := t.countSQL(t.m.MaxAttempts)
	if t.m.AttemptsLeft == "" {
		return limit
	}
	return "CASE WHEN " + t.column(t.m.AttemptsLeft) + " IS NULL THEN " + limit +
		" ELSE " + attempt + " + greatest(" + t.countSQL(t.m.AttemptsLeft) + " - 1, 0) END"
}
