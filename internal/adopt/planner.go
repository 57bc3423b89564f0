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

// A planner builds a mapping from what it reads of a table, and checks it.
type planner struct {
	reader  *survey.Reader // Keeps the first question, refusal or error.
	survey  *survey.Survey
	table   survey.Table
	columns []*column

	options    Options
	adopted    map[string]mapping.Mapping // By queue.
	previous   mapping.Mapping            // The queue's stored mapping of this table, if any.
	readopting bool                       // That mapping is the starting point.

	zones []string // Those that a time without one may be in, the likeliest first.

	mapping       mapping.Mapping
	inferredScope string // The mapping's Where, had the user given none.
	plan          Plan
}

// run takes steps until one of them asks, refuses or fails. That step may go on to its end, as its work is thrown away.
func (p *planner) run(steps ...func()) {
	for _, step := range steps {
		if p.reader.Err == nil {
			step()
		}
	}
}

func (p *planner) note(format string, args ...any) {
	p.plan.Notes = append(p.plan.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) warn(format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf(format, args...))
}

// takeFlags maps the columns that the user named.
func (p *planner) takeFlags() {
	for _, c := range p.findAll("ignore", p.options.Ignore) {
		c.ignored = true
	}
	for _, r := range Rules {
		name := p.options.Columns[r.Role]
		if name == "" || isNone(name) && r.Role != ID && (r.Role != Status || p.mapping.DeleteWhenDone) {
			continue
		}
		c := p.find(string(r.Role), name)
		p.refuseUnfit(string(r.Role), r, c)
		*fields(&p.mapping)[r.Role] = c.Name
	}
}

// refuseUnfit refuses a column that a flag gives a role which it cannot take.
func (p *planner) refuseUnfit(flag string, r Rule, c *column) {
	if reason := r.unfit(c, p.mapping.Watch); reason != "" {
		p.refuse("--%s cannot be %q: %s", flag, c.Name, reason)
	}
	for _, other := range Rules {
		// A failure may set an outbox's timestamp, as a success does.
		if other.Column(p.mapping) == c.Name && max(r.access, other.access) >= written && (other.Role != Status || r.Role != FailedAt) {
			p.refuse("--%s and --%s are both %q; a column that is written has one role", other.Role, flag, c.Name)
		}
	}
}

// find returns the column that the user means by name.
func (p *planner) find(flag, name string) *column {
	found := xslices.FilterFirst(p.columns,
		func(c *column) bool { return c.Name == name },
		func(c *column) bool { return strings.EqualFold(c.Name, strings.Trim(name, "\" \t\r\n")) })
	if len(found) != 1 {
		p.refuse("--%s: %s has no column %q; it has %s", flag, p.table.Relation, name, list(names(p.columns)))
		return &column{}
	}
	return found[0]
}

func (p *planner) findAll(flag string, typed []string) []*column {
	return xslices.Map(exceptNone(typed), func(name string) *column { return p.find(flag, name) })
}

// named returns the column of exactly that name, or a zero one.
func (p *planner) named(name string) *column {
	c, _ := xslices.Find(p.columns, func(c *column) bool { return c.Name == name })
	return cmp.Or(c, &column{})
}

// column returns the column that has a role, or a zero one.
func (p *planner) column(role Role) *column { return p.named(*fields(&p.mapping)[role]) }

// given reports whether a flag gave the column its role.
func (p *planner) given(c *column) bool {
	return slices.ContainsFunc(Rules, func(r Rule) bool { return r.Column(p.mapping) == c.Name && p.options.Columns[r.Role] != "" })
}

// unmapped returns the columns that have no role.
func (p *planner) unmapped() []*column {
	mapped := p.mapping.Columns()
	for _, name := range fields(&p.mapping) {
		mapped = append(mapped, *name)
	}
	return xslices.Filter(p.columns, func(c *column) bool { return !slices.Contains(mapped, c.Name) })
}

// free returns the columns that have no role yet, and may be given one.
func (p *planner) free() []*column {
	return slices.DeleteFunc(p.unmapped(), func(c *column) bool { return c.ignored })
}
