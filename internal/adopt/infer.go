package adopt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

// An inference builds a mapping from what is known of a table. It reads nothing itself.
type inference struct {
	reader   *survey.Reader // Keeps the first question, refusal or error.
	table    survey.Table
	columns  []*column
	options  Options
	previous mapping.Mapping // The queue's stored mapping of this table, if any.

	groups  []survey.Group
	created string // The column by which a row's age was judged.
	zone    zoneEvidence

	mapping    mapping.Mapping
	overwrites []overwrite
	plan       Plan
}

// run takes steps until one of them asks, refuses or fails. That step may go on to its end, as its work is thrown away.
func (in *inference) run(steps ...func()) {
	for _, step := range steps {
		if in.reader.Err == nil {
			step()
		}
	}
}

// An overwrite is a column that the user gave a role, and that seems to hold the application's data.
type overwrite struct {
	role           Role
	column, reason string
}

func (in *inference) note(format string, args ...any) {
	in.plan.Notes = append(in.plan.Notes, fmt.Sprintf(format, args...))
}

func (in *inference) warn(format string, args ...any) {
	in.plan.Warnings = append(in.plan.Warnings, fmt.Sprintf(format, args...))
}

// takeFlags maps the columns that the user named.
func (in *inference) takeFlags() {
	for _, c := range in.findAll("ignore", in.options.Ignore) {
		c.ignored = true
	}
	for _, r := range Rules {
		name := in.options.Columns[r.Role]
		if name == "" || isNone(name) && r.Role != ID && (r.Role != Status || in.mapping.DeleteWhenDone) {
			continue
		}
		c := in.find(string(r.Role), name)
		in.refuseUnfit(string(r.Role), r, c)
		*fields(&in.mapping)[r.Role] = c.Name
	}
}

// refuseUnfit refuses a column that a flag gives a role which it cannot take.
func (in *inference) refuseUnfit(flag string, r Rule, c *column) {
	if reason := r.unfit(c, in.mapping.Watch); reason != "" {
		in.refuse("--%s cannot be %q: %s", flag, c.Name, reason)
	}
	for _, other := range Rules {
		if other.Column(in.mapping) == c.Name && max(r.access, other.access) >= written {
			in.refuse("--%s and --%s are both %q; a column that is written has one role", other.Role, flag, c.Name)
		}
	}
}

// find returns the column that the user means by name.
func (in *inference) find(flag, name string) *column {
	found := xslices.FilterFirst(in.columns,
		func(c *column) bool { return c.Name == name },
		func(c *column) bool { return strings.EqualFold(c.Name, strings.Trim(name, "\" \t\r\n")) })
	if len(found) != 1 {
		in.refuse("--%s: %s has no column %q; it has %s", flag, in.table.Relation, name, list(names(in.columns)))
		return &column{}
	}
	return found[0]
}

func (in *inference) findAll(flag string, typed []string) []*column {
	return xslices.Map(exceptNone(typed), func(name string) *column { return in.find(flag, name) })
}

// named returns the column of exactly that name, or a zero one.
func (in *inference) named(name string) *column {
	c, _ := xslices.Find(in.columns, func(c *column) bool { return c.Name == name })
	return cmp.Or(c, &column{})
}

// column returns the column that has a role, or a zero one.
func (in *inference) column(role Role) *column { return in.named(*fields(&in.mapping)[role]) }

// unmapped returns the columns that have no role.
func (in *inference) unmapped() []*column {
	mapped := in.mapping.Columns()
	for _, name := range fields(&in.mapping) {
		mapped = append(mapped, *name)
	}
	return xslices.Filter(in.columns, func(c *column) bool { return !slices.Contains(mapped, c.Name) })
}

// free returns the columns that have no role yet, and may be given one.
func (in *inference) free() []*column {
	return slices.DeleteFunc(in.unmapped(), func(c *column) bool { return c.ignored })
}
