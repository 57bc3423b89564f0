package mapping

import "fmt"

// A Layout is a table's columns as they were when it was adopted, so that a
// worker can tell what has been added or renamed since.
type Layout struct {
	// Table has the oids of the database and the table. A restore changes them, and may renumber the columns.
	Table   string         `json:"table"`
	Columns map[string]int `json:"columns"` // Numbers by name.
}

// Was returns the name that a column had when the table was adopted, or nothing if it is new.
func (l Layout) Was(table, name string, number int) string {
	for old, oldNumber := range l.Columns {
		if table == l.Table && number == oldNumber {
			return old
		}
	}
	if _, known := l.Columns[name]; known {
		return name
	}
	return ""
}

// Displaced says which mapped column is no longer what it was, given the
// table's oids and its columns' numbers now. PostgreSQL itself would not
// complain if another column had taken its name.
func (m Mapping) Displaced(table string, columns map[string]int) string {
	for _, mapped := range m.Columns() {
		for name, number := range columns {
			if name != mapped && m.Layout.Was(table, name, number) == mapped {
				return fmt.Sprintf("column %q has been renamed to %q", mapped, name)
			}
		}
		number, exists := columns[mapped]
		if !exists {
			return fmt.Sprintf("column %q does not exist", mapped)
		}
		was := m.Layout.Was(table, mapped, number)
		if was != mapped && was != "" {
			return fmt.Sprintf("column %q has been replaced by the one that was %q", mapped, was)
		}
	}
	return ""
}
