package health

import (
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

func checkIdentity(e Evidence) queue.Verdict {
	const accept = " If the move was planned, run `canaryq accept`."
	cause := e.Snapshot.Identity.Differs(e.Expected)
	switch cause {
	case "":
		return queue.Verdict{}
	case queue.DatabaseChanged:
		return queue.Verdict{
			State: queue.Blind, Cause: cause, Fix: "Point CANARYQ_DATABASE_URL back at the queue's database." + accept,
			Summary: fmt.Sprintf("Role %s reads %s in database %s, but the queue was in %s. It may be a copy, so no job is run there.",
				e.Snapshot.Role, e.Snapshot.Table, e.Snapshot.Identity.Database, e.Expected.Database),
		}
	default:
		return queue.Verdict{
			State: queue.Blind, Cause: cause, Fix: "Check that producers write to the new table." + accept,
			Summary: fmt.Sprintf("%s was replaced by another table of that name. It may be a copy, so role %s runs no job from it.",
				e.Snapshot.Table, e.Snapshot.Role),
		}
	}
}

func checkCanary(e Evidence) queue.Verdict {
	snapshot, canary := e.Snapshot, e.Snapshot.Canary
	if canary.Name == "" || canary.Seen {
		if !canary.TableUnseen {
			return queue.Verdict{}
		}
		return queue.Verdict{
			State: queue.Blind, Cause: queue.CanaryHidden,
			Summary: fmt.Sprintf("Role %s sees no row in %s, the canary table for %s.", snapshot.Role, canary.TableName, snapshot.Table),
			Fix: fmt.Sprintf("Put a row in %s, or lift the policy that hides it: `canaryq doctor --table %s`.",
				canary.TableName, text.Shell(canary.TableName)),
		}
	}
	seesEverything := !snapshot.Guarded || e.Catalog != nil && e.Catalog.Read == doctor.Full
	if snapshot.Census.Taken && !snapshot.Census.Canary || !snapshot.Census.Taken && seesEverything {
		return queue.Verdict{
			State: queue.Blind, Cause: queue.CanaryMissing,
			Summary: fmt.Sprintf("Role %s cannot prove that it sees the queue: %s was deleted, and jobs may have gone with it.",
				snapshot.Role, canary.Name),
			Fix: "Put the row back. For canaryq.jobs, run `canaryq migrate --worker-role " + text.Shell(snapshot.Role) + "`.",
		}
	}
	hidden := ""
	if snapshot.Counts.Hidden > 0 {
		hidden = ", nor " + count(snapshot.Counts.Hidden, queue.CountLimit, "waiting job")
	}
	return queue.Verdict{
		State: queue.Blind, Cause: queue.CanaryHidden, Fix: e.policyFix(),
		Summary: fmt.Sprintf("Role %s cannot see %s%s.%s", snapshot.Role, canary.Name, hidden, e.explain(doctor.Policies)),
	}
}

func checkCensus(e Evidence) queue.Verdict {
	snapshot := e.Snapshot
	blind := func(what string) queue.Verdict {
		return queue.Verdict{
			State: queue.Blind, Cause: queue.JobsHidden, Fix: e.policyFix(),
			Summary: fmt.Sprintf("Role %s cannot see %s in %s.%s", snapshot.Role, what, snapshot.Table, e.explain(doctor.Policies)),
		}
	}
	access := doctor.Conditional
	if e.Catalog != nil {
		access = e.Catalog.Read
	} else if !snapshot.Guarded {
		access = doctor.Full
	}
	needsContext := access == doctor.NeedsContext && !snapshot.SeesAny
	switch {
	case snapshot.Counts.Hidden > 0:
		return blind(count(snapshot.Counts.Hidden, queue.CountLimit, "waiting job"))
	case snapshot.Census.AnyRow, access == doctor.None, needsContext && (e.Strict || !snapshot.Census.Taken):
		return blind("any row")
	case !snapshot.Census.Taken && access != doctor.Full:
		return queue.Verdict{
			State: queue.Unverified, Cause: queue.CensusUnavailable, Fix: e.policyFix(),
			Summary: fmt.Sprintf("Role %s may not see every job in %s, and no census can tell: "+
				"the table's owner has changed, or is held to its policies too.%s",
				snapshot.Role, snapshot.Table, e.explain(doctor.Policies)),
		}
	default:
		return queue.Verdict{}
	}
}

// checkUpdates finds jobs that can be read, but not claimed.
func checkUpdates(e Evidence) queue.Verdict {
	snapshot := e.Snapshot
	switch {
	case e.Watch:
		return queue.Verdict{}
	case !snapshot.Writable:
		return queue.Verdict{
			State: queue.Denied, Cause: queue.PermissionDenied,
			Fix:     e.fix(doctor.Grants, "Grant UPDATE on "+snapshot.Table+" to "+snapshot.Role+"."),
			Summary: fmt.Sprintf("Role %s may read %s, but not update it.", snapshot.Role, snapshot.Table),
		}
	case snapshot.Canary.Unlockable, e.Leftovers.Obstacle == Filtered, e.Catalog != nil && e.Catalog.Update == doctor.None:
		return queue.Verdict{
			State: queue.Blind, Cause: queue.UpdatesHidden, Fix: e.policyFix(),
			Summary: fmt.Sprintf("Role %s can read jobs in %s, but a policy hides them from its claims; %s due.%s",
				snapshot.Role, snapshot.Table, e.dueJobs(), e.explain(doctor.Policies)),
		}
	default:
		return queue.Verdict{}
	}
}

// TablesHidden is the verdict when policies bind a role on canaryq's own tables,
// other than those that hold jobs and leases.
func TablesHidden(role string, tables []string) queue.Verdict {
	fix := "Grants already keep other roles from these tables. Run as their owner:"
	for _, table := range tables {
		fix += "\nALTER TABLE " + table + " DISABLE ROW LEVEL SECURITY;"
	}
	return queue.Verdict{
		State: queue.Blind, Cause: queue.TableHidden, Fix: fix,
		Summary: fmt.Sprintf("Row-level security keeps role %s from reading all of %s, so it may miss a schedule, an order or a mapping.",
			role, strings.Join(tables, ", ")),
	}
}

func checkTables(e Evidence) queue.Verdict {
	if len(e.HiddenTables) == 0 {
		return queue.Verdict{}
	}
	return TablesHidden(e.Snapshot.Role, e.HiddenTables)
}

func checkPrimary(e Evidence) queue.Verdict {
	if !e.Snapshot.ReadOnly {
		return queue.Verdict{}
	}
	return e.refusal(Failure{Cause: queue.ReadOnly, Detail: "the server is a standby, or the connection is read-only"}, "work").Verdict
}
