package doctor

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

func (s security) isCaller() string { return "current_user = " + literal(s.caller) }

// workerCondition is the expression of a policy for the worker alone. A policy also
// serves the members of its role, and the readers of a view that the role owns;
// current_user keeps them out.
func (s security) workerCondition() string {
	switch {
	case s.shared && s.scope != "":
		return s.isCaller() + " AND (" + s.scope + ")"
	case s.shared:
		return s.isCaller()
	case s.scope != "":
		return s.scope
	}
	return "true"
}

func (s security) createPolicy(c command) []string {
	on := identifier(s.policyName(c)) + " ON " + qualified(s.Relation.Relation)
	create := fmt.Sprintf("CREATE POLICY %s FOR %s TO %s", on, c, identifier(s.actor))
	for _, at := range c.clauses() {
		create += fmt.Sprintf(" %s (%s)", at, s.workerCondition())
	}
	return []string{"DROP POLICY IF EXISTS " + on + ";", create + ";"}
}

// longestRoleInName keeps a policy's name within PostgreSQL's 63 bytes.
const longestRoleInName = 38

// policyName differs for each role, view owner and scope, so that one fix
// never replaces another.
func (s security) policyName(c command) string {
	name := "canaryq_" + strings.ToLower(string(c))
	fits := plainName.MatchString(s.caller) && len(s.caller) <= longestRoleInName
	if fits {
		name += "_" + s.caller
	}
	if !fits || s.scope != "" || s.actor != s.caller {
		sum := sha256.Sum256([]byte(s.caller + "\x00" + s.actor + "\x00" + s.scope))
		name += fmt.Sprintf("_%x", sum[:4])
	}
	return name
}

// exemptWorker amends a restrictive policy, which no added policy can outvote.
func (s security) exemptWorker(t test) string {
	switch {
	case s.scope == "":
		return s.amend(t, s.isCaller(), "true")
	case t.grade <= contextOnly || s.raises(t.parsed):
		return s.amend(t, s.isCaller(), "("+s.scope+")")
	default: // The role keeps the rows it has, which may be another queue's.
		return s.amend(t, s.isCaller()+" AND ("+s.scope+")", "true")
	}
}

// amend wraps one clause of a policy in a CASE, which unlike OR spares the
// worker the old expression and its errors. The statement reads that expression
// from the catalog, because it may hold a secret and the fix goes into alerts.
// Counting CURRENT_USER makes a second run do nothing.
func (s security) amend(t test, when, then string) string {
	column := "qual"
	if t.clause == withCheck {
		column = "with_check"
	}
	alter := fmt.Sprintf("ALTER POLICY %s ON %s %s (CASE WHEN %s THEN %s ELSE ",
		identifier(t.policy.Name), qualified(s.Relation.Relation), t.clause, when, then)
	body := fmt.Sprintf("DECLARE was text := (SELECT %s FROM pg_catalog.pg_policies"+
		" WHERE schemaname = %s AND tablename = %s AND policyname = %s);"+
		" BEGIN IF regexp_count(was, 'CURRENT_USER') = %d THEN EXECUTE %s || was || ' END)'; END IF; END",
		column, literal(s.Schema), literal(s.Name), literal(t.policy.Name),
		strings.Count(t.sql, "CURRENT_USER"), dollarQuoted(alter, "sql"))
	return "DO " + dollarQuoted(" "+body+" ", "do") + ";"
}
