package health

import (
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

func blind(cause queue.Cause, summary, fix string) queue.Verdict {
	return queue.Verdict{State: queue.Blind, Cause: cause, Summary: summary, Fix: fix}
}

// hiddenByPolicy adds what the catalog says of the policies, and how to mend them.
func (e Evidence) hiddenByPolicy(cause queue.Cause, summary string) queue.Verdict {
	return blind(cause, summary+e.explain(doctor.Policies), PolicyFix(e.Catalog, e.Role))
}

// PolicyFix says how to show a role every job.
func PolicyFix(catalog *doctor.Report, role string) string {
	advice := "Give role " + role + " a policy that shows it every job: `canaryq doctor --sql` prints one."
	return Evidence{Catalog: catalog}.fix(doctor.Policies, advice)
}

func checkIdentity(e Evidence) queue.Verdict {
	const accept = " If the move was planned, run `canaryq accept`."
	switch e.Identity.Differs(e.Expected) {
	case queue.DatabaseChanged:
		return blind(queue.DatabaseChanged,
			fmt.Sprintf("Role %s reads %s in database %s, but the queue was in %s. It may be a copy, so no job is run there.",
				e.Role, e.Table, e.Identity.Database, e.Expected.Database),
			"Point CANARYQ_DATABASE_URL back at the queue's database."+accept)
	case queue.TableReplaced:
		return blind(queue.TableReplaced,
			fmt.Sprintf("%s was replaced by another table of that name. It may be a copy, so role %s runs no job from it.",
				e.Table, e.Role),
			"Check that producers write to the new table."+accept)
	}
	return queue.Verdict{}
}

// access is what the role may read, as far as is known.
func (e Evidence) access() doctor.Access {
	switch {
	case e.Catalog != nil:
		return e.Catalog.Read
	case e.Guarded:
		return doctor.Conditional
	}
	return doctor.Full
}

func (e Evidence) hiddenJobs() string { return count(e.Counts.Hidden, queue.CountLimit, "waiting job") }

func checkCanary(e Evidence) queue.Verdict {
	canary := e.Canary
	unseen := canary.Name != "" && !canary.Seen
	switch {
	case unseen && !e.Census.Canary && (e.Census.Taken || !e.Guarded || e.access() == doctor.Full):
		return blind(queue.CanaryMissing,
			fmt.Sprintf("Role %s cannot prove that it sees the queue: %s was deleted, and jobs may have gone with it.",
				e.Role, canary.Name),
			"Put the row back. For canaryq.jobs, run `canaryq migrate --worker-role "+text.Shell(e.Role)+"`.")
	case unseen && e.Counts.Hidden > 0:
		return e.hiddenByPolicy(queue.CanaryHidden, fmt.Sprintf("Role %s cannot see %s, nor %s.", e.Role, canary.Name, e.hiddenJobs()))
	case unseen:
		return e.hiddenByPolicy(queue.CanaryHidden, fmt.Sprintf("Role %s cannot see %s.", e.Role, canary.Name))
	case canary.TableUnseen:
		return blind(queue.CanaryHidden,
			fmt.Sprintf("Role %s sees no row in %s, the canary table for %s.", e.Role, canary.TableName, e.Table),
			fmt.Sprintf("Put a row in %s, or lift the policy that hides it: `canaryq doctor --table %s`.",
				canary.TableName, text.Shell(canary.TableName)))
	}
	return queue.Verdict{}
}

func checkCensus(e Evidence) (verdict queue.Verdict) {
	needsContext := e.access() == doctor.NeedsContext && !e.SeesAny
	switch {
	case e.Counts.Hidden > 0:
		verdict = e.hiddenByPolicy(queue.JobsHidden, fmt.Sprintf("Role %s cannot see %s in %s.", e.Role, e.hiddenJobs(), e.Table))
	case e.Census.AnyRow, e.access() == doctor.None, needsContext && (e.Strict || !e.Census.Taken):
		verdict = e.hiddenByPolicy(queue.JobsHidden, fmt.Sprintf("Role %s cannot see any row in %s.", e.Role, e.Table))
	case !e.Census.Taken && e.access() != doctor.Full:
		verdict = e.hiddenByPolicy(queue.CensusUnavailable, fmt.Sprintf("Role %s may not see every job in %s, and no census can tell: "+
			"the table's owner has changed, or is held to its policies too.", e.Role, e.Table))
		verdict.State = queue.Unverified
	}
	return verdict
}

// checkUpdates finds jobs that can be read, but not claimed.
func checkUpdates(e Evidence) queue.Verdict {
	switch {
	case e.Watch:
	case !e.Writable:
		return queue.Verdict{
			State: queue.Denied, Cause: queue.PermissionDenied, Fix: e.fix(doctor.Grants, "Grant UPDATE on "+e.Table+" to "+e.Role+"."),
			Summary: fmt.Sprintf("Role %s may read %s, but not update it.", e.Role, e.Table),
		}
	case e.Canary.Unlockable, e.Obstacle == Filtered, e.Catalog != nil && e.Catalog.Update == doctor.None:
		return e.hiddenByPolicy(queue.UpdatesHidden,
			fmt.Sprintf("Role %s can read jobs in %s, but a policy hides them from its claims; %s due.", e.Role, e.Table, e.dueJobs()))
	}
	return queue.Verdict{}
}

// TablesHidden is the verdict when policies bind a role on canaryq's own tables,
// other than those that hold jobs and leases. It has no state if there are none.
func TablesHidden(role string, tables []string) queue.Verdict {
	if len(tables) == 0 {
		return queue.Verdict{}
	}
	fix := "Grants already keep other roles from these tables. Run as their owner:"
	for _, table := range tables {
		fix += "\nALTER TABLE " + table + " DISABLE ROW LEVEL SECURITY;"
	}
	return blind(queue.TableHidden,
		fmt.Sprintf("Row-level security keeps role %s from reading all of %s, so it may miss a schedule, an order or a mapping.",
			role, strings.Join(tables, ", ")), fix)
}

func checkPrimary(e Evidence) queue.Verdict {
	if !e.ReadOnly {
		return queue.Verdict{}
	}
	return e.refusal(&Failure{Cause: queue.ReadOnly, Detail: "the server is a standby, or the connection is read-only"}, "work").Verdict
}
