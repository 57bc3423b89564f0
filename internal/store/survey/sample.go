package survey

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

const (
	// A table of more pages than this, which is 32 MB, is sampled.
	largePages  = 4096
	samplePages = 1000
	// newestRows are added to a sample, as recent rows say most and a bloated table's pages say little.
	newestRows   = 5000
	includedRows = 1000
)

// Sampled reports whether the table is so large that a sample stands in for its rows.
func (s *Survey) Sampled() bool { return s.Table.Pages > largePages }

// Include adds to a large table's sample some rows that meet a condition, however rare they are.
func (s *Survey) Include(condition string) {
	s.included = read[[]string](s, `ARRAY(SELECT ctid FROM %s WHERE %s LIMIT %d)`, s.Table.Relation.SQL(), condition, includedRows)
}

// A Share says whether, among some rows, any meet a condition and any do not. With no rows, neither is so.
type Share struct{ Some, Others bool }

// All reports whether there are rows, and each meets the condition.
func (s Share) All() bool { return s.Some && !s.Others }

// None reports whether there are rows, and none meets the condition.
func (s Share) None() bool { return !s.Some && s.Others }

// Share tests a condition on the sample's rows that meet another.
func (s *Survey) Share(among, condition string) Share {
	return read[Share](s, `json_build_object('Some', EXISTS (SELECT FROM %s WHERE %s), 'Others', EXISTS (SELECT FROM %[1]s WHERE %[3]s))`,
		s.sampleSQL(), All(among, condition), All(among, Not(condition)))
}

// Any reports whether a row of the sample meets all the conditions.
func (s *Survey) Any(conditions ...string) bool {
	return read[bool](s, `EXISTS (SELECT FROM %s WHERE %s)`, s.sampleSQL(), All(conditions...))
}

// Aggregate returns, as text, an aggregate over the sample's rows that meet all the conditions. NULL is empty.
func (s *Survey) Aggregate(expression string, conditions ...string) string {
	return strings.Join(read[[]string](s, `SELECT ARRAY[(%s)::text] FROM %s WHERE %s`, expression, s.sampleSQL(), All(conditions...)), "")
}

// sampleSQL is a FROM item with all of a small table, or some rows of a large one, of which a few may come twice.
// It keeps the table's name, by which a scope may refer to the row.
func (s *Survey) sampleSQL() string {
	table := s.Table.Relation.SQL()
	if !s.Sampled() {
		return table
	}
	sample := fmt.Sprintf(`SELECT * FROM %s WHERE ctid = ANY (ARRAY[%s]::tid[])
		UNION ALL SELECT * FROM %[1]s TABLESAMPLE SYSTEM (%[3]f) REPEATABLE (0)`,
		table, strings.Join(xslices.Map(s.included, mapping.Literal), ", "), 100*samplePages/float64(s.Table.Pages))
	if key, ok := xslices.Find(s.Table.Columns, func(c Column) bool { return c.PrimaryKey && s.Table.leadsIndex(c) }); ok {
		sample += fmt.Sprintf(` UNION ALL (SELECT * FROM %s ORDER BY %s DESC LIMIT %d)`, table, mapping.Quote(key.Name), newestRows)
	}
	return "(" + sample + ") " + mapping.Quote(s.Table.Relation.Name)
}

// valueRowsSQL is a FROM item in which no value of the column is missing, unless the schema lists it.
// A missed status would later raise a false alarm, so all rows are read if there is no other way.
func (s *Survey) valueRowsSQL(c Column) string {
	table := s.Table.Relation.SQL()
	column := mapping.Quote(c.Name)
	switch {
	case !s.Sampled():
		return table
	case s.Table.leadsIndex(c):
		first := func(condition string) string {
			return fmt.Sprintf(`(SELECT * FROM %s WHERE %s %s ORDER BY %[2]s LIMIT 1)`, table, column, condition)
		}
		return fmt.Sprintf(`(WITH RECURSIVE cq_each AS (%s UNION ALL SELECT cq_next.* FROM cq_each, LATERAL %s cq_next)
			SELECT * FROM cq_each LIMIT %d) cq_values`, first("IS NOT NULL"), first("> cq_each."+column), MaxValues+1)
	case c.Class == Boolean || len(c.Labels()) > 0:
		return s.sampleSQL()
	}
	return table
}

// leadsIndex reports whether an index of all the rows starts with the column, in an order that ORDER BY can use.
func (t Table) leadsIndex(c Column) bool {
	return slices.ContainsFunc(t.Indexes, func(index Index) bool {
		return index.Predicate == "" && index.Keys[0].Column == c.Name && index.Keys[0].Descending == index.Keys[0].NullsFirst
	})
}
