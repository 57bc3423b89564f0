package mapping

import "fmt"

// A Layout is a table's columns as they were when it was adopted, so that a
// worker can tell what has been added or renamed since.
type Layout struct {
	// Table has the oids of the database and the table. A restore changes them, and may renumber the columns.
	Table   string         `json:"table"`
	Columns map[string]int `json:"columns"` // Numbers by name.
}

// Was returns the name that one of now's columns had when the table was adopted, or nothing if it is new.
func (l Layout) Was(now Layout, name string) string {
	for old, oldNumber := range l.Columns {
		if now.Table == l.Table && now.Columns[name] == oldNumber {
			return old
		}
	}
	if _, known := l.Columns[name]; known {
		return name
	}
	return ""
}

// Displaced says which mapped column is no longer what it was. PostgreSQL
// itself would not complain if another column had taken its name.
func (m Mapping) Displaced(now Layout) string {
	for _, mapped := range m.Columns() {
		for name := range now.Columns {
			if name != mapped && m.Layout.Was(now, name) == mapped {
				return fmt.Sprintf("column %q has been renamed to %q", mapped, name)
			}
		}
		if _, exists := now.Columns[mapped]; !exists {
			return fmt.Sprintf("column %q does not exist", mapped)
		}
		was := m.Layout.Was(now, mapped)
		if was != mapped && was != "" {
			return fmt.Sprintf("column %q has been replaced by the one that was %q", mapped, was)
		}
	}
	return ""
}
