package survey

import (
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

const (
	// A table of more pages than this, which is 32 MB, is sampled.
	largePages  = 4096
	samplePages = 1000
	// newestRows are added to a sample, as recent rows say most and a bloated table's pages say little.
	newestRows = 5000
)

// Sampled reports whether the table is so large that a sample stands in for the rows that do not wait.
func (s *Survey) Sampled() bool { return s.Table.Pages > largePages }

// rowsSQL is a FROM item with every row that meets a condition and, in a large table, a sample
// of the others. It keeps the table's name, by which a scope may refer to the row.
func (s *Survey) rowsSQL(every string) string {
	table := s.Table.Relation.SQL()
	if !s.Sampled() {
		return table
	}
	name := mapping.Quote(s.Table.Relation.Name)
	sample := fmt.Sprintf(`SELECT * FROM %s TABLESAMPLE SYSTEM (%f) REPEATABLE (0)`, table, 100*samplePages/float64(s.Table.Pages))
	if key, ok := xslices.Find(s.Table.Columns, func(c Column) bool { return c.PrimaryKey && s.Table.leadsIndex(c) }); ok {
		sample += fmt.Sprintf(` UNION ALL (SELECT * FROM %s ORDER BY %s DESC LIMIT %d)`, table, mapping.Quote(key.Name), newestRows)
	}
	return fmt.Sprintf(`(SELECT * FROM %s WHERE %s UNION ALL SELECT * FROM (%s) %s WHERE %s) %[4]s`, table, every, sample, name, Not(every))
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
			(SELECT * FROM cq_each LIMIT %d) UNION ALL %s UNION ALL SELECT * FROM %s) %s`,
			first("IS NOT NULL"), first("> cq_each."+column), MaxValues+1,
			first("IS NULL"), s.rowsSQL("false"), mapping.Quote(s.Table.Relation.Name))
	case c.Class == Boolean || len(c.Labels()) > 0:
		return s.rowsSQL("false")
	}
	return table
}

// leadsIndex reports whether an index of all the rows starts with the column, in an order that ORDER BY can use.
func (t Table) leadsIndex(c Column) bool {
	return slices.ContainsFunc(t.Indexes, func(index Index) bool {
		return index.Predicate == "" && index.Keys[0].Column == c.Name && index.Keys[0].Descending == index.Keys[0].NullsFirst
	})
}
