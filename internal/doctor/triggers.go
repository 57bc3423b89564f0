package doctor

import (
	"github.com/canaryq/canaryq/internal/xslices"
)

// triggerFindings names what can swallow or alter a write. None comes with SQL:
// a trigger or rule binds every role, so removing it is its author's decision.
func triggerFindings(facts Facts, s step, target Target) []Finding {
	if !s.written || target.ReadOnly || target.Watched {
		return nil
	}
	var triggers, instead, also []string
	where := s.label()
	for _, member := range facts.family(s.Relation) {
		before := len(triggers)
		triggers = xslices.AppendUnique(triggers, member.Triggers...)
		if len(triggers) > before && member.OID != s.OID {
			where = s.label() + " or its partitions"
		}
	}
	for _, rule := range s.Rules { // A partition's rules do not fire through its parent.
		if rule.Instead {
			instead = append(instead, rule.Name)
		} else {
			also = append(also, rule.Name)
		}
	}

	var findings []Finding
	role := shown(facts.Role)
	table := s.label()
	if len(instead) > 0 {
		findings = append(findings, newFinding(Error, Triggers,
			"Updates of %s by role %s are replaced by DO INSTEAD %s. "+
				"Remove it with DROP RULE, or make it a trigger that spares the worker.",
			table, role, named("rule", "rules", instead)))
	}
	if len(also) > 0 {
		severity := Error
		if target.Unmapped {
			severity = Warning
		}
		findings = append(findings, newFinding(severity, Triggers,
			"Updates of %s by role %s fire DO ALSO %s, which PostgreSQL refuses in canaryq's statements. Make it an AFTER trigger.",
			table, role, named("rule", "rules", also)))
	}
	if len(triggers) > 0 {
		findings = append(findings, newFinding(Note, Triggers,
			"Updates by role %s pass through %s on %s, which can skip or alter a write.",
			role, named("trigger", "triggers", triggers), where))
	}
	return findings
}
