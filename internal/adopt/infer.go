package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// An inference builds a mapping from what is known of a table. It does no I/O.
type inference struct {
	table   survey.Table
	options Options
	data    map[string]observed // By column, for those that might be the status.

	evidence
	zone     zoneEvidence
	previous mapping.Mapping // The queue's stored mapping of this table, if any.

	mapping    mapping.Mapping
	ignored    []string
	refused    []refusal
	overwrites []overwrite
	notes      []string // What was left out or assumed.
	warnings   []string // What may go wrong.
}

// A refusal keeps a column from one role.
type refusal struct {
	role   Role
	column string
}

// An overwrite is a column that the user gave a role, and that seems to hold the application's data.
type overwrite struct {
	role           Role
	column, reason string
}

// observed is what the rows say of a column. It is empty if they are unread.
type observed struct {
	values []survey.Value
	lookup []string // The keys of the table that the column refers to.
}

func (in *inference) note(format string, args ...any) {
	in.notes = append(in.notes, fmt.Sprintf(format, args...))
}

func (in *inference) warn(format string, args ...any) {
	in.warnings = append(in.warnings, fmt.Sprintf(format, args...))
}

// takeFlags maps the columns that the user named.
func (in *inference) takeFlags() error {
	for _, name := range exceptNone(in.options.Ignore) {
		c, err := in.find("ignore", name)
		if err != nil {
			return err
		}
		in.ignored = append(in.ignored, c.Name)
	}
	for _, r := range Rules {
		name := in.options.Columns[r.Role]
		if name == "" || isNone(name) && r.Role != ID && (r.Role != Status || in.mapping.DeleteWhenDone) {
			continue
		}
		c, err := in.find(string(r.Role), name)
		if err != nil {
			return err
		}
		if reason := r.unfit(c, in.mapping.Watch); reason != "" {
			return refuse("--%s cannot be %q: %s", r.Role, c.Name, reason)
		}
		for _, other := range Rules {
			if other.Column(in.mapping) == c.Name && max(r.access, other.access) >= written {
				return refuse("--%s and --%s are both %q; a column that is written has one role", other.Role, r.Role, c.Name)
			}
		}
		*r.field(&in.mapping) = c.Name
	}
	return nil
}

// find returns the column that the user means by name.
func (in *inference) find(flag, name string) (survey.Column, error) {
	found := xslices.FilterFirst(in.table.Columns,
		func(c survey.Column) bool { return c.Name == name },
		func(c survey.Column) bool { return strings.EqualFold(c.Name, strings.Trim(name, "\" \t\r\n")) })
	if len(found) != 1 {
		return survey.Column{}, refuse("--%s: %s has no column %q; it has %s", flag, in.table.Relation, name, list(names(in.table.Columns)))
	}
	return found[0], nil
}

// column returns the column that has a role, or a zero one.
func (in *inference) column(role Role) survey.Column {
	c, _ := in.table.Column(rule(role).Column(in.mapping))
	return c
}

// unmapped returns the names of the columns that have no role.
func (in *inference) unmapped() []string {
	mapped := in.mapping.Columns()
	return xslices.Filter(names(in.table.Columns), func(name string) bool {
		return !slices.Contains(mapped, name) && !slices.ContainsFunc(Rules, func(r Rule) bool { return r.Column(in.mapping) == name })
	})
}

// free returns the columns that have no role yet, and may be given one.
func (in *inference) free() []survey.Column {
	unmapped := in.unmapped()
	return xslices.Filter(in.table.Columns, func(c survey.Column) bool {
		return slices.Contains(unmapped, c.Name) && !slices.Contains(in.ignored, c.Name)
	})
}

func names(columns []survey.Column) []string {
	return xslices.Map(columns, func(c survey.Column) string { return c.Name })
}
