package survey

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// MaxValues is the most distinct values that a status column is taken to have.
const MaxValues = 50

// Values returns the column's distinct values in the whole table, or any MaxValues+1 of them
// if there are more. In a large table, a rare one that the schema lists may be missing.
func (s *Survey) Values(c Column) (values []string) {
	// A column of free text shows itself within the first rows, and is spared a full scan.
	for _, source := range []string{s.Table.Relation.SQL() + " LIMIT 1000", s.valueRowsSQL(c)} {
		values = read[[]string](s, `ARRAY(SELECT left(value::text, 200) FROM (
				SELECT value FROM (SELECT %s AS value FROM %s) source WHERE value IS NOT NULL GROUP BY value LIMIT %d
			) grouped ORDER BY 1)`, mapping.Quote(c.Name), source, MaxValues+1)
		if len(values) > MaxValues {
			break
		}
	}
	return values
}

// Lookup returns the keys of the table that the column refers to, up to MaxValues+1.
func (s *Survey) Lookup(c Column) []string {
	to := c.References
	return read[[]string](s.Open(to.Table), `ARRAY(SELECT %s::text FROM %s ORDER BY 1 LIMIT %d)`,
		mapping.Quote(to.Column), to.Table.SQL(), MaxValues+1)
}

// Count returns how many rows meet all the conditions, or nil if that cannot be known.
func (s *Survey) Count(conditions ...string) *int {
	return read[*int](s, `SELECT count(*) FROM %s WHERE %s`, s.Table.Relation.SQL(), All(conditions...))
}

// A Row is one row of a preview.
type Row struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// First returns the first rows that meet a condition, each with the value of an expression as its reason.
func (s *Survey) First(id, reason, condition, order string, limit int) []Row {
	return read[[]Row](s, `ARRAY(SELECT json_build_object('id', %s::text, 'reason', %s) FROM %s WHERE %s ORDER BY %s LIMIT %d)`,
		mapping.Quote(id), reason, s.Table.Relation.SQL(), condition, order, limit)
}

// IsEmpty reports whether the table is known to have no row.
func (s *Survey) IsEmpty() bool {
	return read[bool](s, `NOT EXISTS (SELECT FROM %s)`, s.Table.Relation.SQL())
}

// Identifies reports whether each row has its own value in the column, or nil if that cannot be known.
func (s *Survey) Identifies(c Column) *bool {
	return read[*bool](s, `SELECT count(*) = count(DISTINCT %s) FROM %s`, mapping.Quote(c.Name), s.Table.Relation.SQL())
}

// read formats an expression or a query for one value from the table's rows, and decodes that as JSON.
func read[T any](s *Survey, sql string, args ...any) (result T) {
	if s.Unread != "" {
		return result
	}
	role := ""
	if s.Table.OwnerReads {
		role = s.owner
	}
	result, err := query[T](s.Reader, role, "SELECT to_json(("+fmt.Sprintf(sql, args...)+"))")
	failure, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || s.Err != nil || s.Context.Err() != nil:
		s.Fail(err)
	case store.StateOf(err) == store.QueryCanceled:
		s.Unread = fmt.Sprintf("reading it took more than %s (--scan-timeout)", s.Timeout)
	case store.StateOf(err) != store.InsufficientPrivilege:
		s.Fail(fmt.Errorf("read %s: %w", s.Table.Relation, err))
	case role != "":
		s.Unread = fmt.Sprintf("its owner %s cannot see them all (%s)", role, failure.Message)
	default:
		s.Unread = fmt.Sprintf("this role cannot see them all (%s)", failure.Message)
	}
	return result
}
