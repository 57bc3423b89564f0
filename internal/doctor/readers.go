package doctor

import (
	"slices"

	"github.com/canaryq/canaryq/internal/text"
)

// needsNoRows finishes the audit of a role that reads no job, if it is one.
func (a *audit) needsNoRows(table Relation) bool {
	rights := table.Rights[a.Role]
	switch {
	case a.Purpose == Enqueuer && (rights.Schema || isEndUser(a.Role)):
		a.Reasons = []string{"Role " + shown(a.Role) + " may only enqueue, for which it needs no policy."}
	case a.Purpose == Enqueuer:
		a.add(Error, Grants, []string{Right{Privilege: usingSchema}.Grant(a.Role)},
			"Role %s may enqueue, but lacks USAGE of schema %s.", shown(a.Role), OwnSchema)
	case a.Purpose == Other && (!rights.Schema || !rights.allow(selecting)):
		a.Read = None
		a.add(Error, Grants, nil, "Role %s may not read %s, and its grants show no purpose that needs to. "+
			"To give it one, run `canaryq migrate` with `--worker-role %s` or, for canaryq's own jobs, `--producer-role %[3]s`.",
			shown(a.Role), table.label(), text.Printable(text.Shell(a.Role)))
	default:
		return false
	}
	return true
}

// mayBeMeant reports whether a role may have been kept from rows on purpose. A worker must see them all, and so
// must a producer, unless someone has written a policy that shows it some.
func (a *audit) mayBeMeant(d diagnosis) bool {
	if a.Purpose == Producer {
		return isEndUser(a.Role) || d.grade > noRows || len(d.blocking) > 0 || d.namesTheRole()
	}
	return !a.Purpose.writes()
}

func (d diagnosis) namesTheRole() bool {
	return slices.ContainsFunc(slices.Concat(d.narrow, d.blocking), func(t test) bool { return !slices.Contains(t.policy.Roles, public) })
}

// limitedReader reports a role that [audit.mayBeMeant], and leaves the fix to the operator.
func (a *audit) limitedReader(s security, d diagnosis, fix []string) {
	severity := Warning
	if d.namesTheRole() || isEndUser(a.Role) {
		severity = Note
	}
	if isEndUser(a.Role) {
		fix = nil
	}
	policies := slices.Concat(d.narrow, d.blocking)
	if len(policies) == 0 {
		a.add(severity, Policies, fix, "Role %s reads no job in %s, where row-level security is on and no policy is for it.",
			shown(a.Role), s.label())
	} else {
		a.add(severity, Policies, fix, "Role %s reads only the jobs in %s that get through %s.", shown(a.Role), s.label(), policyList(policies))
	}
	a.Findings[len(a.Findings)-1].OnlyIf = "it should read every job"
}
