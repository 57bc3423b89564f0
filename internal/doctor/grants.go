package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

func grant(c command, columns []string, table mapping.Relation, role string) string {
	privilege := string(c)
	if len(columns) > 0 {
		privilege += " (" + identifiers(columns) + ")"
	}
	return fmt.Sprintf("GRANT %s ON %s TO %s;", privilege, qualified(table), identifier(role))
}

func grantFindings(s step, caller string, target Target) []Finding {
	rights := s.Rights[s.actor]
	table := s.Relation.Relation
	var missing, statements []string
	if s.named() && !rights.Schema { // A view has already looked its sources up.
		missing = append(missing, "USAGE of schema "+shown(s.Schema))
		statements = append(statements, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;", identifier(s.Schema), identifier(caller)))
	}
	for _, c := range target.commands(s) {
		var columns []string
		if c == updating {
			columns = s.refusedColumns(target)
		}
		switch {
		case !rights.allow(c):
			missing = append(missing, string(c))
		case len(columns) > 0:
			missing = append(missing, "UPDATE of "+named("column", "columns", columns))
		default:
			continue
		}
		if len(target.Columns) == 0 {
			columns = nil
		}
		statements = append(statements, grant(c, columns, table, caller))
	}

	switch {
	case len(missing) == 0:
		return partialGrants(s, target)
	case s.actor != caller:
		return []Finding{newFinding(Error, Grants,
			"Role %s is refused on view %s, whose owner %s lacks %s on %s. A grant would reach every user of the view, "+
				"so give the worker the table itself, or a security_invoker view.",
			shown(caller), shownRelation(s.through), shown(s.actor), list(missing), shownRelation(table))}
	}
	return []Finding{{Severity: Error, Topic: Grants, SQL: statements,
		Message: fmt.Sprintf("Role %s lacks %s for %s.", shown(caller), list(missing), shownRelation(table))}}
}

// inheritedGrants warns of the one part of a fix that cannot be kept from
// the members of the role.
func (f Facts) inheritedGrants(findings []Finding) []Finding {
	members := f.Roles[f.Role].Members
	grants := slices.ContainsFunc(findings, func(finding Finding) bool {
		return slices.ContainsFunc(finding.SQL, func(sql string) bool { return strings.HasPrefix(sql, "GRANT ") })
	})
	if len(members) == 0 || !grants {
		return nil
	}
	return []Finding{newFinding(Warning, Grants,
		"The fix's grants to %s also pass to its %s. If that is not meant, revoke the membership first.",
		shown(f.Role), named("member", "members", members))}
}

func (s step) named() bool { return s.through == mapping.Relation{} }

// refusedColumns returns the columns that the worker is known to write and may not.
func (s step) refusedColumns(target Target) []string {
	unwritable := s.Rights[s.actor].Unwritable
	if len(target.Columns) == 0 {
		if s.named() && !target.Unmapped {
			return unwritable
		}
		return nil
	}
	renamed := slices.ContainsFunc(target.Columns, func(c string) bool { return !slices.Contains(s.Columns, c) })
	if renamed && !s.named() {
		return nil
	}
	return xslices.Filter(unwritable, func(c string) bool { return slices.Contains(target.Columns, c) })
}

// partialGrants reports column grants that may or may not be enough.
func partialGrants(s step, target Target) []Finding {
	if !s.named() {
		return nil
	}
	var findings []Finding
	add := func(verb string, columns []string) {
		if len(columns) > 0 {
			findings = append(findings, newFinding(Warning, Grants,
				"Role %s may not %s %s of %s; a worker that has to will be refused.",
				shown(s.actor), verb, named("column", "columns", columns), s.label()))
		}
	}
	add("read", s.Rights[s.actor].Unreadable)
	if target.Unmapped && !target.ReadOnly {
		add("update", s.Rights[s.actor].Unwritable)
	}
	return findings
}
