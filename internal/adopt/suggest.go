package adopt

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/survey"
)

// suggest offers an index and a trigger, on the table beneath if this is a view.
func (p *planner) suggest() {
	m := p.mapping
	m.Table = p.table.Source
	if m.Table.Name == "" || m.Watching.Lane != "" { // A lane has its own suggestion.
		return
	}
	if !m.Watch {
		p.plan.Trigger = m.SuggestedTrigger(p.options.Queue)
	}
	var order []*column
	for _, name := range append([]string{m.Priority}, m.OrderColumns()...) {
		if name != "" {
			order = append(order, p.named(name))
		}
	}
	renamed := slices.ContainsFunc(append(order, p.column(Status)), func(c *column) bool { return c.Name != "" && !c.Stored })
	if m.ByArrival && m.Priority != "" {
		order = []*column{p.column(Priority), p.column(ID)}
		if m.CreatedAt != "" {
			order[1] = &column{} // An expression.
			// One that converts between types depends on the zone, and cannot be indexed.
			if p.column(RunAt).BaseType != p.column(CreatedAt).BaseType {
				m.ByArrival = false
				order[1] = p.column(RunAt)
			}
		}
	}
	indexed := func(order []*column) bool {
		return slices.ContainsFunc(p.table.Indexes, func(index survey.Index) bool { return p.serves(index, order) })
	}
	if !renamed && !indexed(order) {
		p.plan.Index = m.SuggestedIndex()
	}
	if group := p.column(Group); group.Stored && !renamed && !indexed(append([]*column{group}, order...)) {
		p.plan.GroupIndex = m.SuggestedGroupIndex()
	}
}

// serves reports whether an index holds the waiting rows in the order of claims.
func (p *planner) serves(index survey.Index, order []*column) bool {
	status := p.mapping.Status
	keys := index.Keys
	switch {
	case status.Column == "":
		if index.Predicate != "" {
			return false
		}
	case index.Predicate == "":
		// Under a policy, PostgreSQL will not search an index by an enum.
		if keys[0].Column != status.Column || len(status.Ready) > 1 || status.NullIsReady || p.column(Status).Class == survey.Enum {
			return false
		}
		keys = keys[1:]
	case !index.Holds(status):
		return false
	}
	if len(keys) < len(order) {
		return false
	}
	for i, c := range order {
		descending := c.Name == p.mapping.Priority && !p.mapping.LowPriorityFirst
		// A descending key puts NULLs first unless it says otherwise, and claims put them last.
		if keys[i].Column != c.Name || keys[i].Descending != descending || keys[i].NullsFirst && !c.NotNull {
			return false
		}
	}
	return true
}
