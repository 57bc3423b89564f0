package doctor

import (
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/xslices"
)

// raising finds permissive policies that are meant for others, but that fail
// the worker's statements. It is a warning, since a connection string can
// supply a setting that the catalog knows nothing of.
func (s security) raising(running []test) []Finding {
	tests := xslices.Filter(running, func(t test) bool { return t.policy.Permissive && t.grade < allRows && s.raises(t.parsed) })
	if len(tests) == 0 {
		return nil
	}
	fix := xslices.Map(tests, func(t test) string { return s.amend(t, s.isCaller(), "false") })
	return []Finding{{Severity: Warning, Topic: Policies, SQL: xslices.AppendUnique(nil, fix...), Message: fmt.Sprintf(
		"Statements of role %s on %s fail unless its connection has the setting read by %s.",
		shown(s.caller), s.label(), policyList(tests))}}
}

// missingRights finds what policies use and the role may not. PostgreSQL checks
// those rights even in a branch that it never takes.
func (s security) missingRights(running []test) []Finding {
	var refused []test
	var statements []string
	for _, t := range running {
		for _, f := range t.policy.Calls {
			if !f.Executable && t.parsed.mentions(word(f.Name)) {
				refused = append(refused, t)
				statements = xslices.AppendUnique(statements,
					fmt.Sprintf("GRANT EXECUTE ON FUNCTION %s TO %s;", f.signature(), identifier(s.caller)))
			}
		}
		for _, l := range t.policy.Reads {
			if slices.Contains(l.Readers, s.actor) || !t.parsed.mentions(word(l.Name)) {
				continue
			}
			refused = append(refused, t)
			if s.actor == s.caller { // A grant to a view's owner would show it more.
				statements = xslices.AppendUnique(statements, grant(selecting, []string{l.Column}, l.Relation, s.caller))
			}
		}
	}
	if len(refused) == 0 {
		return nil
	}
	return []Finding{{Severity: Error, Topic: Grants, SQL: statements, Message: fmt.Sprintf(
		"Role %s is refused on %s: a table or function that it may not use is part of %s.",
		shown(s.caller), s.label(), policyList(refused))}}
}
