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

func (a *audit) grants(s step, commands []command) {
	rights := s.Rights[s.actor]
	table := s.Relation.Relation
	var missing, statements []string
	if s.named() && !rights.Schema { // A view has already looked its sources up.
		missing = append(missing, "USAGE of schema "+shown(s.Schema))
		statements = append(statements, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;", identifier(s.Schema), identifier(a.Role)))
	}
	for _, c := range commands {
		var columns []string
		if c == updating {
			columns = s.refusedColumns(a.target)
		}
		switch {
		case !rights.allow(c):
			missing = append(missing, string(c))
		case len(columns) > 0:
			missing = append(missing, "UPDATE of "+named("column", columns))
		default:
			continue
		}
		if len(a.target.Columns) == 0 {
			columns = nil
		}
		statements = append(statements, grant(c, columns, table, a.Role))
	}

	switch {
	case len(missing) > 0 && s.actor != a.Role:
		a.add(Error, Grants, nil, "Role %s is refused on view %s, whose owner %s lacks %s on %s. "+
			"A grant would reach every user of the view, so give the worker the table itself, or a security_invoker view.",
			shown(a.Role), shownRelation(s.through), shown(s.actor), list(missing), s.label())
	case len(missing) > 0:
		a.add(Error, Grants, statements, "Role %s lacks %s for %s.", shown(a.Role), list(missing), s.label())
	case s.named() && a.Purpose.writes():
		a.partialGrant(s, "read", rights.Unreadable)
		if a.target.Unmapped && !a.target.ReadOnly {
			a.partialGrant(s, "update", rights.Unwritable)
		}
	}
}

// partialGrant reports column grants that may or may not be enough.
func (a *audit) partialGrant(s step, verb string, refused []string) {
	if len(refused) > 0 {
		a.add(Warning, Grants, nil, "Role %s may not %s %s of %s; a worker that has to will be refused.",
			shown(s.actor), verb, named("column", refused), s.label())
	}
}

// inheritedGrants warns of the one part of a fix that cannot be kept from
// the members of the role.
func (a *audit) inheritedGrants() {
	members := a.facts.Roles[a.Role].Members
	if len(members) > 0 && strings.Contains("\n"+a.Fix(Policies)+"\n"+a.Fix(Grants), "\nGRANT ") {
		a.add(Warning, Grants, nil, "The fix's grants to %s also pass to its %s. If that is not meant, revoke the membership first.",
			shown(a.Role), named("member", members))
	}
}

func (s step) named() bool { return s.through == mapping.Relation{} }

// refusedColumns returns the columns that the worker is known to write and may not.
func (s step) refusedColumns(target Target) []string {
	unwritable := s.Rights[s.actor].Unwritable
	switch {
	case len(target.Columns) == 0 && s.named() && !target.Unmapped:
		return unwritable
	case !s.named() && len(s.lacks(target.Columns)) > 0: // The view renames them.
		return nil
	}
	return xslices.Filter(unwritable, func(c string) bool { return slices.Contains(target.Columns, c) })
}
