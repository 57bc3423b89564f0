package doctor

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// public stands for PUBLIC among role names. No real role may have this name.
const public = "public"

// Facts are what the catalog says about some tables and the roles around them.
// They are decoded from the JSON of the catalog package's facts.sql.
type Facts struct {
	Role      string            // The audited role.
	Settings  map[string]string // Custom settings that it logs in with.
	Roles     map[string]Role   // It, the owners of views, and the roles of end users.
	Relations []Relation
}

// A Role is a PostgreSQL role, or PUBLIC.
type Role struct {
	Superuser bool
	BypassRLS bool
	Groups    []Group // The roles that it is a member of, itself included.

	Members []string // Other roles that inherit its policies and are bound by them.
}

// A Group is a role as seen from one of its members.
type Group struct {
	Name      string
	Inherited bool
	BypassRLS bool
}

func (r Role) inherits(name string) bool {
	return name == public || slices.ContainsFunc(r.Groups, func(g Group) bool { return g.Inherited && g.Name == name })
}

// A Kind is a value of pg_class.relkind.
type Kind string

const (
	view             Kind = "v"
	materializedView Kind = "m"
	foreignTable     Kind = "f"
)

// A Relation is a table or view.
type Relation struct {
	mapping.Relation

	OID     uint32
	Kind    Kind
	Owner   string
	Columns []string

	RowSecurity bool
	Forced      bool
	Policies    []Policy
	Rights      map[string]Rights // By role.

	Triggers                []string // Enabled, and able to skip or alter an update.
	InsteadRules, AlsoRules []string // Enabled, on UPDATE.

	Children    []uint32 // Partitions, and tables that inherit.
	IsPartition bool

	Sources   []uint32 // What a view reads. Updates go to the first.
	Invoker   bool
	Filtered  bool
	Updatable bool
}

// label is the relation's name within a sentence.
func (r Relation) label() string { return shownRelation(r.Relation) }

// Rights are one role's privileges on a relation, however it came by them.
type Rights struct {
	Schema   bool
	Commands []string // Granted on the table, or on any of its columns.

	Unreadable []string // Columns.
	Unwritable []string
}

func (r Rights) allow(c command) bool { return slices.Contains(r.Commands, string(c)) }

// A Policy is a row-level security policy. An absent expression is empty.
type Policy struct {
	Name       string
	Command    string // As in CREATE POLICY.
	Permissive bool
	Roles      []string
	Using      string
	Check      string

	Calls []Function
	Reads []Lookup
}

// A Function is one that a policy calls, or that canaryq installed.
type Function struct {
	mapping.Relation

	Arguments    string
	Executable   bool // By the audited role.
	ReadsContext bool
	Raises       bool // When there is no context.
}

func (f Function) signature() string { return qualified(f.Relation) + "(" + oneLine(f.Arguments) + ")" }

// A Lookup is a column of another table that a policy reads.
type Lookup struct {
	mapping.Relation

	Column  string
	Readers []string // Those of Facts.Roles that may read it.
}

func (f Facts) byName(name mapping.Relation) (Relation, bool) {
	return xslices.Find(f.Relations, func(r Relation) bool { return r.Relation == name })
}

func (f Facts) byOID(oid uint32) (Relation, bool) {
	return xslices.Find(f.Relations, func(r Relation) bool { return r.OID == oid })
}

// family returns a table with its partitions, at any depth.
func (f Facts) family(table Relation) []Relation {
	members := []Relation{table}
	for _, oid := range table.Children {
		if child, ok := f.byOID(oid); ok {
			members = append(members, f.family(child)...)
		}
	}
	return members
}

// A step is one relation that a statement passes on its way to the rows.
type step struct {
	Relation

	actor   string           // Whose grants and policies count here.
	through mapping.Relation // The view that reads it. Zero for the relation that was named.
	written bool             // Writes arrive here, and not only reads.
}

// route follows views down to their tables. A security_invoker view goes back
// to the rights of the caller, even beneath a view that uses its owner's.
func (f Facts) route(start Relation, caller string) []step {
	steps := []step{{Relation: start, actor: caller, written: true}}
	for i := 0; i < len(steps); i++ {
		above := steps[i]
		actor := above.Owner
		if above.Invoker {
			actor = caller
		}
		for n, oid := range above.Sources {
			source, known := f.byOID(oid)
			next := step{source, actor, above.Relation.Relation, above.written && n == 0}
			seen := slices.ContainsFunc(steps, func(s step) bool {
				return s.OID == oid && s.actor == actor && (s.written || !next.written)
			})
			if known && !seen { // Views can be made to form a cycle.
				steps = append(steps, next)
			}
		}
	}
	return steps
}
