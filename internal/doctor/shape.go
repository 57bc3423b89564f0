package doctor

import (
	"slices"

	"github.com/canaryq/canaryq/internal/xslices"
)

// opaque reports whether the rows come from somewhere that the catalog does not describe.
func (r Relation) opaque() bool {
	return r.Kind == foreignTable || r.Kind == materializedView || r.Kind == view && len(r.Sources) == 0
}

func shapeFindings(s step, target Target) []Finding {
	var findings []Finding
	add := func(severity Severity, format string, args ...any) {
		findings = append(findings, newFinding(severity, Shape, format, args...))
	}
	name := s.label()

	if s.named() {
		if gone := xslices.Filter(target.Columns, func(c string) bool { return !slices.Contains(s.Columns, c) }); len(gone) > 0 {
			add(Error, "Table %s has no %s, which the worker writes. Adopt it again.", name, named("column", "columns", gone))
		}
		if !s.Updatable && !target.ReadOnly {
			add(Error, "PostgreSQL cannot update %s, so no job in it can be claimed. Use the table behind it.", name)
		}
	}
	if s.opaque() {
		add(Warning, "The rows of %s come from another server, a function or a stored copy, "+
			"so the catalog cannot tell whether any are left out.", name)
	}
	if s.Filtered {
		add(Note, "View %s has a WHERE clause. Rows that it leaves out are not part of the queue.", name)
	}
	if s.IsPartition {
		add(Note, "Table %s is one partition. Its parent's other rows and policies do not count here.", name)
	}
	if n := len(s.Children); n > 0 {
		add(Note, "Table %s has %d %s. Only the parent's policies and grants count, and a detached partition leaves the queue.",
			name, n, plural(n, "partition", "partitions"))
	}
	return findings
}
