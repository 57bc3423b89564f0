package sight

import (
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/audit"
)

func checkLook(e Evidence) Verdict { return e.refusal(*e.Failure, "read") }

func checkPrimary(e Evidence) Verdict {
	if !e.Look.ReadOnly {
		return Verdict{}
	}
	return e.refusal(Failure{Cause: ReadOnly, Detail: "the server is a standby, or the connection is read-only"}, "work")
}

func checkClaims(e Evidence) Verdict {
	if e.Work.ClaimFailure == nil || e.Paused {
		return Verdict{}
	}
	return e.refusal(*e.Work.ClaimFailure, "claim jobs in")
}

func checkWrites(e Evidence) Verdict {
	if e.Work.WriteFailure == nil {
		return Verdict{}
	}
	return e.refusal(*e.Work.WriteFailure, "record "+count(e.Work.Unwritten, CountLimit, "outcome")+" in")
}

// refusal words a failed statement. Those that can pass by themselves get the grace period.
func (e Evidence) refusal(f Failure, doing string) Verdict {
	v := Verdict{
		State: Denied, Cause: f.Cause, Since: f.Since,
		Summary: fmt.Sprintf("Role %s cannot %s %s: %s.", e.Look.Role, doing, e.Look.Table, f.Detail),
	}
	switch f.Cause {
	case WritesLost:
		v.State = Blind
		v.Summary += e.explain(audit.Policies) + e.explain(audit.Triggers) + " No job is claimed until this write goes through."
		v.Fix = e.cure(audit.Policies, "Change the policy or trigger so that it lets the worker's updates through.")
	case PermissionDenied:
		v.Summary += e.explain(audit.Policies)
		v.Fix = e.cure(audit.Grants, e.cure(audit.Policies,
			"Give the right back: `canaryq migrate --worker-role "+e.Look.Role+"` restores those in schema canaryq, and `canaryq doctor` lists the rest."))
	case LoginRefused:
		v.Fix = "Check the role, password and database in CANARYQ_DATABASE_URL, and that the role may log in."
	case SchemaChanged:
		v.Fix = "Undo the change. Or, if it was meant, run `canaryq adopt` again for an adopted table, or `canaryq migrate` for canaryq's own."
	case ReadOnly:
		v.Fix = "Point CANARYQ_DATABASE_URL at the primary, and check default_transaction_read_only."
	case NoConnection:
		v.State, v.InGrace = Unreachable, e.inGrace(f.Since)
		v.Fix = "Check that PostgreSQL is up, has connections to spare, and can be reached from the worker."
	case TableLocked, RowsLocked:
		v.State, v.InGrace = Stalled, e.inGrace(f.Since)
		v.Summary, v.Fix = v.Summary+blockersSummary(e.Blockers), blockersFix(e.Blockers)
	case CheckFailed:
		v.State, v.InGrace = Stalled, e.inGrace(f.Since)
		v.Fix = "Check the server's load, and that the table has the index that `canaryq adopt` suggests."
	default:
		v.Summary += e.explain(audit.Policies) + e.explain(audit.Triggers)
		v.Fix = e.cure(audit.Policies, "Change the constraint, trigger, rule or policy that refuses the statement; `canaryq doctor` lists them.")
	}
	return v
}

func blockersSummary(blockers []Blocker) string {
	if len(blockers) == 0 {
		return ""
	}
	names := make([]string, len(blockers))
	for i, blocker := range blockers {
		names[i] = blocker.Name
	}
	return " Locks in the table are held by " + strings.Join(names, ", and by ") + "."
}

func blockersFix(blockers []Blocker) string {
	if len(blockers) == 0 {
		return "Find the transaction that holds the locks in pg_stat_activity, and end it."
	}
	return "Let that transaction finish, or end the oldest:\n" + blockers[0].EndSQL
}
