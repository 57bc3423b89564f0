package adopt

import (
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
)

// suggest offers an index and a trigger, on the table beneath if this is a view.
func (p *planner) suggest() {
	m := p.mapping
	m.Table = p.table.Source
	// A table watched by an expression is indexed by its own program, and a lane has its own suggestion.
	if m.Table.Name == "" || m.Due != "" || m.Watching.Lane != "" {
		return
	}
	if !m.Watch {
		p.plan.Trigger = m.SuggestedTrigger(p.options.Queue)
	}
	if slices.ContainsFunc(append(m.OrderColumns(), m.Priority, m.Status.Column), func(name string) bool {
		return name != "" && !p.named(name).Stored
	}) {
		return // The view renames it.
	}
	// An expression that converts between types depends on the zone, and cannot be indexed.
	if m.Priority != "" && m.CreatedAt != "" && p.column(RunAt).BaseType != p.column(CreatedAt).BaseType {
		m.ByArrival = false
	}
	indexed := func(order []string) bool {
		return slices.ContainsFunc(p.table.Indexes, func(index survey.Index) bool { return p.serves(index, order) })
	}
	if !indexed(m.OrderKeys()) {
		p.plan.Index = m.SuggestedIndex()
	}
	if p.column(Group).Stored && !indexed(append([]string{mapping.Quote(m.Group)}, m.OrderKeys()...)) {
		p.plan.GroupIndex = m.SuggestedIndex(m.Group)
	}
}

// serves reports whether an index holds the waiting rows in the order of claims.
func (p *planner) serves(index survey.Index, order []string) bool {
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
	case !p.holdsWaiting(index):
		return false
	}
	return len(keys) >= len(order) && slices.EqualFunc(keys[:len(order)], order, func(k survey.Key, sql string) bool {
		same := mapping.Quote(k.Column) == sql || k.Column == "" && sql[0] != '"' // Both are expressions.
		descending := sql == mapping.Quote(p.mapping.Priority) && !p.mapping.LowPriorityFirst
		// A descending key puts NULLs first unless it says otherwise, and claims put them last.
		return same && k.Descending == descending && (!k.NullsFirst || p.named(k.Column).NotNull)
	})
}

// holdsWaiting reports whether a partial index has every row that waits.
func (p *planner) holdsWaiting(index survey.Index) bool {
	return !slices.ContainsFunc(waitingValues(p.mapping.Status), func(status string) bool { return p.admits(index, status) != "true" })
}
