package mapping

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/xslices"
)

// The predicates here name columns unqualified, and are meant to run with the
// TimeZone setting at [Mapping.TimeZone].

// Quote makes a name safe in SQL.
func Quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// Literal makes a value safe in SQL, whatever standard_conforming_strings says.
// It has no type, so it takes its column's and can match a partial index.
func Literal(value string) string {
	quoted := "'" + strings.ReplaceAll(value, "'", "''") + "'"
	if strings.Contains(value, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}

// TimeZone is the zone in which the table's zone-less timestamps are read.
func (m Mapping) TimeZone() string { return cmp.Or(m.Zone, "UTC") }

// ScopeSQL picks the queue's rows, in any state.
func (m Mapping) ScopeSQL() string {
	scope := "(" + cmp.Or(m.Where, "true") + ")"
	if m.CanaryID != "" {
		scope += " AND " + Quote(m.ID) + " <> " + Literal(m.CanaryID)
	}
	return scope
}

// DueSQL picks the queue's rows that would run now.
func (m Mapping) DueSQL() string { return "(" + strings.Join(m.DueBranches(), " OR ") + ")" }

// DueBranches splits DueSQL into parts that are each one range of the suggested
// index, so that future rows are not read. A priority rules that out.
func (m Mapping) DueBranches() []string {
	if m.Due != "" {
		return []string{m.ScopeSQL() + " AND (" + m.Due + ")"}
	}
	waiting := m.ScopeSQL() + " AND " + m.Status.ReadySQL()
	for _, t := range m.WaitFor {
		waiting += " AND " + t.DueSQL()
	}
	switch {
	case m.RunAt == "":
		return []string{waiting}
	case m.Priority != "":
		return []string{waiting + " AND " + m.RunTime().DueSQL()}
	default:
		return []string{waiting + " AND " + Quote(m.RunAt) + " IS NULL", waiting + " AND " + m.RunTime().PastSQL()}
	}
}

// RunTime returns RunAt with its unit.
func (m Mapping) RunTime() Time { return Time{Column: m.RunAt, Unit: m.RunAtUnit} }

// MovesRunAt reports whether a retry is delayed by the row's own run time, and not by its lease.
func (m Mapping) MovesRunAt() bool { return m.RunAt != "" && !m.KeepRunAt }

// RunningSQL picks the queue's rows that are marked as running.
func (m Mapping) RunningSQL() string {
	if len(m.Status.Busy()) == 0 {
		return "false"
	}
	return m.ScopeSQL() + " AND " + m.Status.in(m.Status.Busy()...)
}

// DueSinceSQL is when a row became due, or NULL if nothing says so.
func (m Mapping) DueSinceSQL() string {
	since := "coalesce("
	for _, t := range []Time{m.RunTime(), {Column: m.CreatedAt}} {
		if t.Column != "" {
			since += t.InstantSQL() + ", "
		}
	}
	return since + "NULL::timestamptz)"
}

// ArrivalSQL is a row's place in line under ByArrival.
func (m Mapping) ArrivalSQL() string {
	switch {
	case m.CreatedAt == "":
		return Quote(m.ID)
	case m.RunAtUnit == Timestamp:
		return "coalesce(" + Quote(m.RunAt) + ", " + Quote(m.CreatedAt) + ")"
	default:
		return m.DueSinceSQL()
	}
}

// OrderColumns lists the columns, after any priority, by which the rows of one branch are taken.
func (m Mapping) OrderColumns() []string {
	if m.ByArrival {
		return slices.DeleteFunc([]string{m.RunAt, m.CreatedAt, m.ID}, func(c string) bool { return c == "" })
	}
	return []string{cmp.Or(m.RunAt, m.CreatedAt, m.ID)}
}

// OrderKeys lists the expressions by which the rows of one branch are taken. Any priority is the first.
func (m Mapping) OrderKeys() []string {
	var keys []string
	if m.Priority != "" {
		keys = append(keys, Quote(m.Priority))
		if m.ByArrival { // There is only one branch.
			return append(keys, m.ArrivalSQL())
		}
	}
	return append(keys, xslices.Map(m.OrderColumns(), Quote)...)
}

// OrderSQL is OrderKeys, with their directions, for an ORDER BY.
func (m Mapping) OrderSQL() string {
	keys := m.OrderKeys()
	if m.Priority != "" && !m.LowPriorityFirst {
		keys[0] += " DESC NULLS LAST"
	}
	return strings.Join(keys, ", ")
}

// LineSQL lists the keys by which due rows are taken, over all branches.
func (m Mapping) LineSQL() string {
	if m.ByArrival && m.Priority == "" {
		return m.ArrivalSQL() + ", " + Quote(m.ID)
	}
	return m.OrderSQL()
}

// WrittenColumns lists the columns that a worker updates.
func (m Mapping) WrittenColumns() []string {
	if m.Watch {
		return nil
	}
	columns := []string{m.Status.Column, m.Attempts, m.AttemptsLeft, m.Error, m.Result,
		m.StartedAt, m.FinishedAt, m.DoneAt, m.FailedAt, m.UpdatedAt, m.LockedAt, m.LockedBy}
	if m.MovesRunAt() {
		columns = append(columns, m.RunAt)
	}
	return named(columns...)
}

// Columns lists every mapped column.
func (m Mapping) Columns() []string {
	columns := append(m.WrittenColumns(), m.ID, m.Status.Column, m.Payload, m.Kind, m.Group,
		m.RunAt, m.CreatedAt, m.Priority, m.MaxAttempts)
	for _, t := range m.WaitFor {
		columns = append(columns, t.Column)
	}
	return named(columns...)
}

func named(columns ...string) []string {
	columns = slices.DeleteFunc(columns, func(c string) bool { return c == "" })
	slices.Sort(columns)
	return slices.Compact(columns)
}

// SuggestedIndex serves claims and checks, which can skip from one value of any first
// columns to the next. It is partial because, under a policy, PostgreSQL will not search an index by an enum.
func (m Mapping) SuggestedIndex(first ...string) string {
	keys := append(xslices.Map(first, Quote), m.OrderSQL())
	index := "CREATE INDEX ON " + m.Table.SQL() + " (" + strings.Join(keys, ", ") + ")"
	if m.Status.Column == "" {
		return index + ";"
	}
	return index + " WHERE " + m.Status.ReadySQL() + ";"
}

// SuggestedTrigger wakes the queue on an insert, ahead of the next poll.
func (m Mapping) SuggestedTrigger(queue string) string {
	function := pgx.Identifier{m.Table.Schema, "canaryq_wake"}.Sanitize()
	return "CREATE OR REPLACE FUNCTION " + function + "() RETURNS trigger LANGUAGE plpgsql SET search_path = '' " +
		"AS $$BEGIN PERFORM pg_notify('canaryq', TG_ARGV[0]) " +
		"WHERE nullif(current_setting('canaryq.notify', true), '')::boolean IS NOT FALSE; RETURN NULL; END$$;\n" +
		"CREATE OR REPLACE TRIGGER " + Quote("canaryq_wake_"+queue) + " AFTER INSERT ON " + m.Table.SQL() +
		" FOR EACH STATEMENT EXECUTE FUNCTION " + function + "(" + Literal(queue) + ");"
}

// ReadySQL picks the rows that wait, due or not.
func (s Status) ReadySQL() string {
	isNull := Quote(s.Column) + " IS NULL"
	switch {
	case s.Column == "":
		return "true"
	case s.Timestamp || len(s.Ready) == 0:
		return isNull
	case s.NullIsReady:
		return "(" + s.in(s.Ready...) + " OR " + isNull + ")"
	default:
		return s.in(s.Ready...)
	}
}

// IsSQL picks the rows that have one of some statuses. Empty ones are left out.
func (s Status) IsSQL(values ...string) string {
	if values = named(slices.Clone(values)...); len(values) == 0 {
		return "false"
	}
	return s.in(values...)
}

// ClaimedSQL picks the rows that look as a claim, or a handler's step, leaves them.
func (s Status) ClaimedSQL() string {
	switch {
	case s.Running != "":
		return s.in(s.Busy()...)
	case len(s.Steps) > 0:
		return "(" + s.ReadySQL() + " OR " + s.in(s.Steps...) + ")"
	default:
		return s.ReadySQL()
	}
}

// Busy lists the statuses of a row that is running.
func (s Status) Busy() []string { return append(named(s.Running), s.Steps...) }

// FailedSQL picks the rows that look as a last failure leaves them.
func (s Status) FailedSQL() string {
	switch {
	case s.Failed == "":
		return s.ReadySQL()
	case s.FailedIfSet != "":
		return "((" + s.ReadySQL() + ") IS NOT TRUE AND " + Quote(s.FailedIfSet) + "::text <> '')"
	}
	return s.in(s.Failed)
}

// KnownSQL picks the rows whose status the mapping accounts for.
func (s Status) KnownSQL() string {
	others := slices.Concat(s.Busy(), named(s.Done, s.Failed), s.Other)
	if s.Timestamp || len(others) == 0 {
		return "true"
	}
	return "(" + s.ReadySQL() + " OR " + s.in(others...) + ")"
}

// ReadyValue is what a retry writes.
func (s Status) ReadyValue() string {
	if s.Timestamp || len(s.Ready) == 0 {
		return "NULL"
	}
	return Literal(s.Ready[0])
}

// DoneValue is what a success writes.
func (s Status) DoneValue() string {
	if s.Timestamp {
		return "now()"
	}
	return Literal(s.Done)
}

func (s Status) in(values ...string) string {
	return Quote(s.Column) + " IN (" + strings.Join(xslices.Map(values, Literal), ", ") + ")"
}
