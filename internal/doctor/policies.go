package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/xslices"
)

// A diagnosis is what stands between a role and the rows of one table.
type diagnosis struct {
	grade     grade
	affected  []command
	uncovered []command // No permissive policy applies at all.
	lacking   []command // The permissive policies are not enough.
	narrow    []test    // Those policies.
	widest    grade     // The most that they let through.
	blocking  []test    // Restrictive tests that hold rows back.
	running   []test    // What PostgreSQL will still evaluate after the fix.
}

func (s security) diagnose(commands []command) diagnosis {
	d := diagnosis{grade: allRows}
	for _, c := range commands {
		if g := s.allows(c); g < allRows {
			d.grade = min(d.grade, g)
			d.affected = append(d.affected, c)
		}
		for _, at := range c.clauses() {
			d.examine(s, c, s.gate(c, at))
		}
	}
	return d
}

func (d *diagnosis) examine(s security, c command, g gate) {
	// The planner drops the permissive tests that stand beside a plain true.
	folded := slices.ContainsFunc(g.permissive, func(t test) bool { return t.sql == "true" })
	if admitted := s.best(g.permissive...); admitted < allRows {
		d.lacking = xslices.AppendUnique(d.lacking, c)
		d.narrow = append(d.narrow, g.permissive...)
		d.widest = max(d.widest, admitted)
		if len(g.permissive) == 0 {
			d.uncovered = xslices.AppendUnique(d.uncovered, c)
		}
		folded = s.workerCondition() == "true"
	}
	if !folded {
		d.running = append(d.running, g.permissive...)
	}
	d.running = append(d.running, g.restrictive...)
	d.blocking = append(d.blocking, xslices.Filter(g.restrictive, func(t test) bool { return s.best(t) < allRows })...)
}

func policyNames(tests []test) []string {
	var names []string
	for _, t := range tests {
		names = xslices.AppendUnique(names, t.policy.Name)
	}
	return names
}

// reason says why the commands reach every row, or is empty if they do not.
func (s security) reason(commands []command) string {
	if s.Kind == view || s.opaque() {
		return ""
	}
	if exemption := s.exemption(); exemption != "" {
		return exemption
	}
	var open []test
	for _, c := range commands {
		if s.allows(c) < allRows {
			return ""
		}
		open = append(open, xslices.Filter(s.gate(c, using).permissive, func(t test) bool { return s.best(t) == allRows })...)
	}
	by := "its policies together"
	if len(open) > 0 {
		by = policyList(policyNames(open))
	}
	return fmt.Sprintf("Role %s reaches the queue's rows in %s by %s.", shown(s.caller), s.label(), by)
}

func (s security) findings(commands []command) []Finding {
	if s.exemption() != "" {
		return nil
	}
	d := s.diagnose(commands)
	obstacles := slices.Concat(s.raising(d.running), s.missingRights(d.running))
	if d.grade == allRows {
		return obstacles
	}

	finding := Finding{Severity: Error, Topic: Policies, Message: s.describe(d)}
	if d.grade == unknownRows {
		finding.Severity = Warning
	}
	for _, c := range d.lacking {
		finding.SQL = append(finding.SQL, s.createPolicy(c)...)
	}
	for _, t := range d.blocking {
		finding.SQL = xslices.AppendUnique(finding.SQL, s.exemptWorker(t))
	}
	for _, obstacle := range obstacles { // Without these, the worker would fail where it was blind.
		finding.SQL = xslices.AppendUnique(finding.SQL, obstacle.SQL...)
	}
	return append([]Finding{finding}, s.membersNote(d)...)
}

func (s security) describe(d diagnosis) string {
	var causes []string
	if len(d.uncovered) > 0 {
		causes = append(causes, "row-level security is on and no permissive policy gives it "+list(d.uncovered))
	}
	if names := policyNames(d.narrow); len(names) > 0 {
		causes = append(causes, policyList(names)+" "+effect(d.widest, len(names)))
	}
	if names := policyNames(d.blocking); len(names) > 0 {
		worst := slices.Min(xslices.Map(d.blocking, func(t test) grade { return s.best(t) }))
		causes = append(causes, "restrictive "+policyList(names)+" "+effect(worst, len(names)))
	}
	verb := "cannot"
	if d.grade == unknownRows {
		verb = "may be unable to"
	}
	return fmt.Sprintf("Role %s %s %s every job in %s: %s.%s", shown(s.caller), verb,
		strings.ToLower(list(d.affected)), s.label(), strings.Join(causes, "; "), s.whyNotExempt())
}

func effect(g grade, policies int) string {
	switch g {
	case noRows:
		return plural(policies, "lets", "let") + " no row through"
	case contextOnly:
		return plural(policies, "needs", "need") + " a request's context, which a worker's connection lacks"
	case unknownRows:
		return "cannot be compared with the queue's scope"
	default:
		return plural(policies, "lets", "let") + " only some rows through"
	}
}

// whyNotExempt explains why a role that looks exempt is not.
func (s security) whyNotExempt() string {
	if s.actor != s.caller {
		return fmt.Sprintf(" View %s reads it as the view's owner, %s, so that role's policies count.",
			shownRelation(s.through), shown(s.actor))
	}
	if s.acting.inherits(s.Owner) {
		return " It has the owner's rights, but the table has FORCE ROW LEVEL SECURITY."
	}
	if group, ok := xslices.Find(s.acting.Groups, func(g Group) bool { return g.BypassRLS }); ok {
		return fmt.Sprintf(" It is a member of %s, but membership does not pass on BYPASSRLS.", shown(group.Name))
	}
	return ""
}

func (s security) membersNote(d diagnosis) []Finding {
	if len(d.lacking) == 0 || s.actor != s.caller || len(s.acting.Members) == 0 {
		return nil
	}
	return []Finding{newFinding(Note, Policies,
		"The policies of %s pass to its %s, so the fix tests current_user. If a worker connects as a member, audit that role.",
		shown(s.actor), named("member", "members", s.acting.Members))}
}
