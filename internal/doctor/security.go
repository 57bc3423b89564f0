package doctor

import (
	"fmt"
	"slices"
)

type command string

const (
	selecting command = "SELECT"
	inserting command = "INSERT"
	updating  command = "UPDATE"
	deleting  command = "DELETE"
)

// A clause is the half of a policy that tests old rows, or new ones.
type clause string

const (
	using     clause = "USING"
	withCheck clause = "WITH CHECK"
)

func (c command) clauses() []clause {
	switch c {
	case inserting:
		return []clause{withCheck}
	case updating:
		return []clause{using, withCheck}
	default:
		return []clause{using}
	}
}

// A test is one expression of a policy.
type test struct {
	policy Policy
	clause clause // Where it is written: USING stands in for a missing WITH CHECK.
	sql    string
	parsed expression
	grade  grade
}

// A gate is the tests that a row meets at one clause of one command. It must
// pass any permissive test and every restrictive one.
type gate struct {
	command                 command
	permissive, restrictive []test
	admits                  grade // By the permissive tests alone.
	grade                   grade
}

// security is the row-level security of one table, as one caller meets it.
type security struct {
	step
	grader

	acting Role
	shared bool   // A policy for the actor would serve more roles than the caller.
	scope  string // Empty unless it can be written in this table's columns.
}

func (f Facts) security(s step, caller string) security {
	g := grader{caller: caller, role: f.Roles[caller]}
	if caller == f.Role {
		g.settings = f.Settings
	}
	for _, p := range s.Policies {
		g.calls = append(g.calls, p.Calls...)
	}
	acting := f.Roles[s.actor]
	lendsRights := slices.ContainsFunc(f.Relations, func(r Relation) bool {
		return r.Kind == view && !r.Invoker && r.Owner == s.actor
	})
	return security{step: s, grader: g, acting: acting, shared: lendsRights || len(acting.Members) > 0}
}

// within narrows the rows that matter to a scope over the given columns. A view
// may rename a column, and then the scope says nothing about its table.
func (s security) within(scope string, columns []string) security {
	if scope == "" || !s.written {
		return s
	}
	s.scoped = true
	e := s.read(scope)
	if !slices.ContainsFunc(s.lacks(columns), func(c string) bool { return e.mentions(word(c)) }) {
		s.scope = oneLine(scope)
		s.known = e.conjuncts()
	}
	return s
}

// exemption says why no policy binds the actor, or is empty if they do.
func (s security) exemption() string {
	role := shown(s.actor)
	table := s.label()
	switch {
	case !s.RowSecurity:
		return fmt.Sprintf("Row-level security is off on %s.", table)
	case s.acting.Superuser:
		return fmt.Sprintf("Role %s is a superuser, so no policy on %s binds it.", role, table)
	case s.acting.BypassRLS:
		return fmt.Sprintf("Role %s has BYPASSRLS, so no policy on %s binds it.", role, table)
	case s.acting.inherits(s.Owner) && !s.Forced:
		return fmt.Sprintf("Role %s has the owner's rights on %s, where row-level security is not forced.", role, table)
	}
	return ""
}

func (s security) gate(c command, at clause) gate {
	g := gate{command: c, grade: allRows}
	for _, p := range s.Policies {
		t := test{policy: p, clause: using, sql: p.Using}
		if at == withCheck && p.Check != "" {
			t.clause = withCheck
			t.sql = p.Check
		}
		applies := (p.Command == "ALL" || p.Command == string(c)) && slices.ContainsFunc(p.Roles, s.acting.inherits)
		if !applies || t.sql == "" {
			continue
		}
		t.parsed = s.read(t.sql)
		t.grade = s.best(t)
		if p.Permissive {
			g.permissive = append(g.permissive, t)
		} else {
			g.restrictive = append(g.restrictive, t)
			g.grade = min(g.grade, t.grade)
		}
	}
	g.admits = s.best(g.permissive...)
	g.grade = min(g.grade, g.admits)
	return g
}

// gates returns all that the commands meet, which for an exempt role is none.
func (s security) gates(commands []command) (gates []gate) {
	if s.exemption() != "" {
		return nil
	}
	for _, c := range commands {
		for _, at := range c.clauses() {
			gates = append(gates, s.gate(c, at))
		}
	}
	return gates
}

// best grades tests of which a row must pass one.
func (s security) best(tests ...test) grade {
	worst := allRows
	for _, g := range s.cases() {
		best := noRows
		for _, t := range tests {
			best = max(best, g.grade(t.parsed))
		}
		worst = min(worst, best)
	}
	return worst
}

// allows grades what gets through all the gates of the commands.
func (s security) allows(commands ...command) grade {
	result := allRows
	for _, g := range s.gates(commands) {
		result = min(result, g.grade)
	}
	return result
}
