package health

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

func checkSnapshot(e Evidence) queue.Verdict { return e.refusal(*e.Failure, "read") }

func checkFlow(e Evidence) queue.Verdict {
	if e.FlowFailure == nil {
		return queue.Verdict{}
	}
	return e.refusal(*e.FlowFailure, "read the schedules or the history of")
}

// checkRenewals finds leases that will run out under running jobs, which then begin again for ever.
func checkRenewals(e Evidence) queue.Verdict {
	if e.Work.RenewFailure == nil {
		return queue.Verdict{}
	}
	return e.refusal(*e.Work.RenewFailure, "renew the leases of running jobs in")
}

func checkPrimary(e Evidence) queue.Verdict {
	if !e.Snapshot.ReadOnly {
		return queue.Verdict{}
	}
	return e.refusal(Failure{Cause: queue.ReadOnly, Detail: "the server is a standby, or the connection is read-only"}, "work")
}

func checkClaims(e Evidence) queue.Verdict {
	failure := cmp.Or(e.Work.ClaimFailure, e.Work.UpkeepFailure)
	if failure == nil || e.Paused || e.Stopped {
		return queue.Verdict{}
	}
	return e.refusedClaim(*failure, "jobs")
}

func (e Evidence) refusedClaim(failure Failure, what string) queue.Verdict {
	verdict := e.refusal(failure, "claim "+what+" in")
	if verdict.Cause == queue.CheckFailed { // The check itself went through.
		verdict.Cause = queue.ClaimsFail
		verdict.Summary += e.explain(doctor.Triggers)
		verdict.Fix = "Look for a slow trigger or policy on the table; `canaryq doctor` lists them. " + verdict.Fix
	}
	return verdict
}

func checkWrites(e Evidence) queue.Verdict {
	if e.Work.WriteFailure == nil {
		return queue.Verdict{}
	}
	outcomes := count(e.Work.Unwritten, queue.CountLimit, "outcome")
	if ids := e.Work.UnwrittenIDs; len(ids) > 0 {
		outcomes += " (id " + quoteSome(ids) + ")"
	}
	verdict := e.refusal(*e.Work.WriteFailure, "record "+outcomes+" in")
	if e.Work.WritesAreAlone && verdict.Cause == queue.StatementRefused {
		verdict.Fix = "Correct those rows, and their outcomes are recorded within seconds. Or: " + verdict.Fix
	}
	// One bad row must not keep another's id out of the alert.
	if rows := checkRefusedRows(e); rows.State != "" && len(e.Snapshot.Refused.IDs) > 0 {
		verdict.Summary += " " + rows.Summary
	}
	return verdict
}

// refusal words a failed statement. Those that can pass by themselves get the grace period.
func (e Evidence) refusal(f Failure, doing string) queue.Verdict {
	v := queue.Verdict{
		State: queue.Denied, Cause: f.Cause, Since: f.Since,
		Summary: fmt.Sprintf("Role %s cannot %s %s: %s.", e.Snapshot.Role, doing, e.Snapshot.Table, f.Detail),
	}
	switch f.Cause {
	case queue.WritesLost:
		v.State = queue.Blind
		v.Summary += e.explain(doctor.Policies) + e.explain(doctor.Triggers)
		if !e.Work.WritesAreAlone {
			v.Summary += " No job is claimed until this write goes through."
		}
		v.Fix = e.cure(doctor.Policies, "Change the policy or trigger so that it lets the worker's updates through.")
	case queue.PermissionDenied:
		v.Summary += e.explain(doctor.Policies)
		v.Fix = e.cure(doctor.Grants, e.cure(doctor.Policies,
			"Give the right back: `canaryq migrate --worker-role "+text.Shell(e.Snapshot.Role)+"` restores those in schema canaryq, and `canaryq doctor` lists the rest."))
	case queue.LoginRefused:
		v.Fix = "Check the role, password and database in CANARYQ_DATABASE_URL, and that the role may log in."
	case queue.SchemaChanged:
		v.Fix = "Undo the change. Or, if it was meant, run `canaryq adopt --apply` for an adopted table, or `canaryq migrate` for canaryq's own."
	case queue.ReadOnly:
		v.Fix = "Point CANARYQ_DATABASE_URL at the primary, and check default_transaction_read_only."
	case queue.NoConnection:
		v.State, v.InGrace = queue.Unreachable, e.inGrace(f.Since)
		v.Fix = "Check that PostgreSQL is up, has connections to spare, and can be reached from the worker."
	case queue.TableLocked, queue.RowsLocked:
		v.State, v.InGrace = queue.Stalled, e.inGrace(f.Since)
		v.Summary, v.Fix = v.Summary+blockersSummary(e.Blockers), blockersFix(e.Blockers)
	case queue.CheckFailed:
		v.State, v.InGrace = queue.Stalled, e.inGrace(f.Since)
		v.Fix = "Check the server's load, and that the table has the index that `canaryq adopt` suggests."
	default:
		v.Summary += e.explain(doctor.Policies) + e.explain(doctor.Triggers)
		v.Fix = e.cure(doctor.Policies, "Change the constraint, trigger, rule or policy that refuses the statement; `canaryq doctor` lists all but the constraints.")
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
