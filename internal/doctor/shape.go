package doctor

import (
	"slices"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// opaque reports whether the rows come from somewhere that the catalog does not describe.
func (r Relation) opaque() bool {
	return r.Kind == foreignTable || r.Kind == materializedView || r.Kind == view && len(r.Sources) == 0
}

// lacks returns those of the columns that the relation does not have.
func (r Relation) lacks(columns []string) []string {
	return xslices.Filter(columns, func(c string) bool { return !slices.Contains(r.Columns, c) })
}

func (a *audit) shape(s step) {
	name := s.label()

	if s.named() {
		if gone := s.lacks(a.target.Columns); len(gone) > 0 {
			a.add(Error, Shape, nil, "Table %s has no %s, which the worker writes. Adopt it again.", name, named("column", gone))
		}
		if !s.Updatable && !a.target.ReadOnly {
			a.add(Error, Shape, nil, "PostgreSQL cannot update %s, so no job in it can be claimed. Use the table behind it.", name)
		}
	}
	if s.opaque() {
		a.add(Warning, Shape, nil, "The rows of %s come from another server, a function or a stored copy, "+
			"so the catalog cannot tell whether any are left out.", name)
	}
	if s.Filtered {
		a.add(Note, Shape, nil, "View %s has a WHERE clause. Rows that it leaves out are not part of the queue.", name)
	}
	if s.IsPartition {
		a.add(Note, Shape, nil, "Table %s is one partition. Its parent's other rows and policies do not count here.", name)
	}
	if n := len(s.Children); n > 0 {
		a.add(Note, Shape, nil, "Table %s has %s. Only the parent's policies and grants count, and a detached partition leaves the queue.",
			name, text.Count(n, "partition"))
	}
}
