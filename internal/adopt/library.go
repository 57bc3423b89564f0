package adopt

import (
	"context"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// LibraryNeeds returns what the workers of a table need, if a preset recognises
// it. It only reads the catalog, and needs no mapping.
func LibraryNeeds(ctx context.Context, db *store.DB, table mapping.Relation) (mapping.Needs, error) {
	p := newPlanner(ctx, db, DefaultScanTimeout)
	p.open(table)
	if known, ok := presetFor(p.table); ok {
		p.watchAs(known)
	}
	return p.mapping.Watching.Needs, p.reader.Err
}

// A library is a job table with the tables beside it, as one version of a queue library made them.
type library struct{ survey.Table }

// has reports whether the job table has the columns, each NAME or NAME:CLASS, and lacks those that start with a minus.
func (l library) has(columns ...string) bool {
	return !slices.ContainsFunc(columns, func(name string) bool {
		name, absent := strings.CutPrefix(name, "-")
		return absent == slices.ContainsFunc(l.Columns, func(c survey.Column) bool {
			return name == c.Name || name == c.Name+":"+string(c.Class)
		})
	})
}

func (l library) beside(name string) mapping.Relation {
	return mapping.Relation{Schema: l.Relation.Schema, Name: name}
}

// sibling returns the name, in SQL, of a table beside the job table that has the column.
func (l library) sibling(name, column string) (string, bool) {
	return l.beside(name).SQL(), slices.Contains(l.Siblings[name], column)
}

// needs returns those of the named tables that this version has.
func (l library) needs(names ...string) mapping.Needs {
	var needs mapping.Needs
	for _, name := range names {
		if _, ok := l.Siblings[name]; ok && name != l.Relation.Name {
			needs.Tables = append(needs.Tables, l.beside(name))
		}
	}
	return needs
}

// indexed reports whether an index starts with the columns.
func (l library) indexed(columns ...string) bool {
	return slices.ContainsFunc(l.Indexes, func(index survey.Index) bool {
		return len(index.Keys) >= len(columns) &&
			slices.EqualFunc(index.Keys[:len(columns)], columns, func(k survey.Key, column string) bool { return k.Column == column })
	})
}

// own names a column of the job table from within a subquery.
func (l library) own(column string) string { return mapping.Quote(l.Relation.Name) + "." + column }
