package doctor

import (
	"github.com/canaryq/canaryq/internal/xslices"
)

// triggers names what can swallow or alter a write. None comes with SQL:
// a trigger or rule binds every role, so removing it is its author's decision.
func (a *audit) triggers(s step) {
	if !s.written || a.target.ReadOnly || a.target.Watched {
		return
	}
	role := shown(a.Role)
	table := s.label()
	// A partition's rules do not fire through its parent, but its triggers do.
	if len(s.InsteadRules) > 0 {
		a.add(Error, Triggers, nil, "Updates of %s by role %s are replaced by DO INSTEAD %s. "+
			"Remove it with DROP RULE, or make it a trigger that spares the worker.", table, role, named("rule", s.InsteadRules))
	}
	if len(s.AlsoRules) > 0 {
		severity := Error
		if a.target.Unmapped {
			severity = Warning
		}
		a.add(severity, Triggers, nil,
			"Updates of %s by role %s fire DO ALSO %s, which PostgreSQL refuses in canaryq's statements. Make it an AFTER trigger.",
			table, role, named("rule", s.AlsoRules))
	}
	var triggers []string
	for _, member := range a.facts.family(s.Relation) {
		triggers = xslices.AppendUnique(triggers, member.Triggers...)
	}
	if len(triggers) > len(s.Triggers) {
		table += " or its partitions"
	}
	if len(triggers) > 0 {
		a.add(Note, Triggers, nil, "Updates by role %s pass through %s on %s, which can skip or alter a write.",
			role, named("trigger", triggers), table)
	}
}
