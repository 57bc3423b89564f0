// Package survey reads the catalog and the data of a table that is about to be
// adopted. It needs no canaryq schema, and rolls back whatever it does.
package survey

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// A Table is a table or view as the catalog describes it. A view of one table
// has that table's defaults, constraints and indexes on the columns it shares.
type Table struct {
	Relation mapping.Relation
	Source   mapping.Relation // The table that stores the rows, if one does.
	Layout   mapping.Layout
	Pages    int // A view has none, and cannot be sampled.
	// OwnerReads is false for a table whose owner is denied some of its rows.
	// Reading a table past its policies runs none of them.
	OwnerReads bool
	HomeZone   string // In which the application's sessions most likely run.

	Columns []Column
	Checks  []Check
	Indexes []Index
	// Siblings has the columns of each table in the same schema, by table.
	Siblings map[string][]string
}

// A Class groups the types that canaryq treats alike. A domain has its base type's.
type Class string

// The classes. Any other type has none.
const (
	Text      Class = "text"
	Enum      Class = "enum"
	Integer   Class = "integer"
	Boolean   Class = "boolean"
	Timestamp Class = "timestamp"
	Date      Class = "date"
	TimeOfDay Class = "time"
	TimeRange Class = "range"
	Number    Class = "number" // With a fraction.
	JSON      Class = "json"
	Bytes     Class = "bytea"
)

// A Column is one column of a Table.
type Column struct {
	Name     string
	Type     string // As declared, in SQL.
	BaseType string // In SQL, with no domain or length.
	Class    Class
	Length   int // Of a varchar or char; zero is no limit.

	Stored     bool // In the Source, under this name.
	NotNull    bool
	Writable   bool
	PrimaryKey bool // Part of the key, or all of it.
	Unique     bool // By itself.
	Default    string
	References Reference

	Enum         []string
	Checks       []string // The constraints that concern it alone.
	DomainChecks []string
}

// Zoneless reports whether the column's times depend on the zone in which they are read.
func (c Column) Zoneless() bool {
	return c.Class == Date || c.BaseType == "timestamp without time zone"
}

// IsNumeric reports whether the column holds numbers, whole or not.
func (c Column) IsNumeric() bool { return c.Class == Integer || c.Class == Number }

// IsForeignKey reports whether the column by itself refers to another table.
func (c Column) IsForeignKey() bool { return c.References.Column != "" }

// A Reference is the target of a foreign key, or zero.
type Reference struct {
	Table  mapping.Relation
	Column string
}

// A Check is a CHECK constraint.
type Check struct {
	Name       string
	Expression string
	Columns    []string
	Valid      bool // Otherwise some rows may break it.
}

// An Index is a valid B-tree index.
type Index struct {
	Name      string
	Unique    bool
	Keys      []Key
	Predicate string
}

// A Key is one column of an Index. Column is empty for an expression.
type Key struct {
	Column     string
	Descending bool
	NullsFirst bool
}

// Position returns which of the keys is the column, or -1.
func (i Index) Position(column string) int {
	return slices.IndexFunc(i.Keys, func(k Key) bool { return k.Column == column })
}
