package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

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
	open      []test    // Permissive tests that let every row through.
	running   []test    // What PostgreSQL will still evaluate after the fix.
}

func (s security) diagnose(commands []command) diagnosis {
	d := diagnosis{grade: allRows}
	for _, g := range s.gates(commands) {
		if g.grade < allRows {
			d.grade = min(d.grade, g.grade)
			d.affected = xslices.AppendUnique(d.affected, g.command)
		}
		// The planner drops the permissive tests that stand beside a plain true.
		folded := slices.ContainsFunc(g.permissive, func(t test) bool { return t.sql == "true" })
		if g.admits < allRows {
			d.lacking = xslices.AppendUnique(d.lacking, g.command)
			d.narrow = append(d.narrow, g.permissive...)
			d.widest = max(d.widest, g.admits)
			folded = s.workerCondition() == "true"
		}
		if len(g.permissive) == 0 {
			d.uncovered = xslices.AppendUnique(d.uncovered, g.command)
		}
		if !folded {
			d.running = append(d.running, g.permissive...)
		}
		d.running = append(d.running, g.restrictive...)
		d.blocking = append(d.blocking, xslices.Filter(g.restrictive, func(t test) bool { return t.grade < allRows })...)
		d.open = append(d.open, xslices.Filter(g.permissive, func(t test) bool { return t.grade == allRows && t.clause == using })...)
	}
	return d
}

func policyNames(tests []test) []string {
	return xslices.AppendUnique(nil, xslices.Map(tests, func(t test) string { return t.policy.Name })...)
}

func policyList(tests []test) string { return named("policy", policyNames(tests)) }

func (a *audit) policies(s security, commands []command) {
	d := s.diagnose(commands)
	obstacles := slices.Concat(s.raising(d.running), s.missingRights(d.running))
	if d.grade == allRows {
		a.Findings = append(a.Findings, obstacles...)
		if s.Kind != view && !s.opaque() {
			a.Reasons = xslices.AppendUnique(a.Reasons, cmp.Or(s.exemption(), s.reason(d)))
		}
		return
	}

	var fix []string
	for _, c := range d.lacking {
		fix = append(fix, s.createPolicy(c)...)
	}
	fix = xslices.AppendUnique(fix, xslices.Map(d.blocking, s.exemptWorker)...)
	for _, obstacle := range obstacles { // Without these, the worker would fail where it was blind.
		fix = xslices.AppendUnique(fix, obstacle.SQL...)
	}
	if a.mayBeMeant(d) {
		a.limitedReader(s, d, fix)
		return
	}
	severity := Error
	verb := "cannot"
	if d.grade == unknownRows {
		severity = Warning
		verb = "may be unable to"
	}
	a.add(severity, Policies, fix, "Role %s %s %s every job in %s: %s.%s",
		shown(s.caller), verb, strings.ToLower(list(d.affected)), s.label(), d.causes(), s.whyNotExempt())
	if len(d.lacking) > 0 && s.actor == s.caller && len(s.acting.Members) > 0 {
		a.add(Note, Policies, nil,
			"The policies of %s pass to its %s, so the fix tests current_user. If a worker connects as a member, audit that role.",
			shown(s.actor), named("member", s.acting.Members))
	}
}

// reason says by which policies the role reaches every row.
func (s security) reason(d diagnosis) string {
	by := "its policies together"
	if len(d.open) > 0 {
		by = policyList(d.open)
	}
	return fmt.Sprintf("Role %s reaches the queue's rows in %s by %s.", shown(s.caller), s.label(), by)
}

func (d diagnosis) causes() string {
	var causes []string
	if len(d.uncovered) > 0 {
		causes = append(causes, "row-level security is on and no permissive policy gives it "+list(d.uncovered))
	}
	if len(d.narrow) > 0 {
		causes = append(causes, effect(d.narrow, d.widest))
	}
	if len(d.blocking) > 0 {
		worst := slices.Min(xslices.Map(d.blocking, func(t test) grade { return t.grade }))
		causes = append(causes, "restrictive "+effect(d.blocking, worst))
	}
	return strings.Join(causes, "; ")
}

func effect(tests []test, g grade) string {
	n := len(policyNames(tests))
	lets := english.PluralWord(n, "lets", "let")
	return policyList(tests) + " " + [...]string{
		noRows:      lets + " no row through",
		contextOnly: english.PluralWord(n, "needs", "need") + " a request's context, which a worker's connection lacks",
		someRows:    lets + " only some rows through",
		unknownRows: "cannot be compared with the queue's scope",
	}[g]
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
