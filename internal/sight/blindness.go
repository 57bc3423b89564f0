package sight

import (
	"fmt"

	"github.com/canaryq/canaryq/internal/audit"
)

// Differs says how an identity departs from the expected one, or "" if it does
// not. A table of another name is a new mapping, not a copy.
func (i Identity) Differs(expected Identity) Cause {
	switch {
	case i.Database == "" || expected.Database == "":
		return ""
	case i.Database != expected.Database:
		return DatabaseChanged
	case i.Table == expected.Table && i.TableOID != expected.TableOID:
		return TableReplaced
	default:
		return ""
	}
}

func checkIdentity(e Evidence) Verdict {
	const accept = " If the move was planned, run `canaryq accept`."
	switch cause := e.Look.Identity.Differs(e.Expected); cause {
	case "":
		return Verdict{}
	case DatabaseChanged:
		return Verdict{
			State: Blind, Cause: cause, Fix: "Point CANARYQ_DATABASE_URL back at the queue's database." + accept,
			Summary: fmt.Sprintf("Role %s reads %s in database %s, but the queue was in %s. It may be a copy, so no job is run there.",
				e.Look.Role, e.Look.Table, e.Look.Identity.Database, e.Expected.Database),
		}
	default:
		return Verdict{
			State: Blind, Cause: cause, Fix: "Check that producers write to the new table." + accept,
			Summary: fmt.Sprintf("%s was replaced by another table of that name. It may be a copy, so role %s runs no job from it.",
				e.Look.Table, e.Look.Role),
		}
	}
}

func checkCanary(e Evidence) Verdict {
	look, canary := e.Look, e.Look.Canary
	if canary.Name == "" || canary.Seen {
		if !canary.TableUnseen {
			return Verdict{}
		}
		return Verdict{
			State: Blind, Cause: CanaryHidden,
			Summary: fmt.Sprintf("Role %s sees no row in %s, the canary table for %s.", look.Role, canary.TableName, look.Table),
			Fix:     fmt.Sprintf("Put a row in %[1]s, or lift the policy that hides it: `canaryq doctor --table %[1]s`.", canary.TableName),
		}
	}
	seesEverything := !look.Guarded || e.Catalog != nil && e.Catalog.Read == audit.Full
	if look.Census.Taken && !look.Census.Canary || !look.Census.Taken && seesEverything {
		return Verdict{
			State: Blind, Cause: CanaryMissing,
			Summary: fmt.Sprintf("Role %s cannot prove that it sees the queue: %s was deleted, and jobs may have gone with it.", look.Role, canary.Name),
			Fix:     "Put the row back. For canaryq.jobs, run `canaryq migrate --worker-role " + look.Role + "`.",
		}
	}
	hidden := ""
	if look.Counts.Hidden > 0 {
		hidden = ", nor " + count(look.Counts.Hidden, CountLimit, "waiting job")
	}
	return Verdict{
		State: Blind, Cause: CanaryHidden, Fix: e.policyCure(),
		Summary: fmt.Sprintf("Role %s cannot see %s%s.%s", look.Role, canary.Name, hidden, e.explain(audit.Policies)),
	}
}

func checkCensus(e Evidence) Verdict {
	look := e.Look
	blind := func(what string) Verdict {
		return Verdict{
			State: Blind, Cause: JobsHidden, Fix: e.policyCure(),
			Summary: fmt.Sprintf("Role %s cannot see %s in %s.%s", look.Role, what, look.Table, e.explain(audit.Policies)),
		}
	}
	access := audit.Conditional
	if e.Catalog != nil {
		access = e.Catalog.Read
	} else if !look.Guarded {
		access = audit.Full
	}
	needsContext := access == audit.NeedsContext && !look.SeesAny
	switch {
	case look.Counts.Hidden > 0:
		return blind(count(look.Counts.Hidden, CountLimit, "waiting job"))
	case look.Census.AnyRow, access == audit.None, needsContext && (e.Strict || !look.Census.Taken):
		return blind("any row")
	case !look.Census.Taken && access != audit.Full:
		return Verdict{
			State: Unverified, Cause: CensusUnavailable, Fix: e.policyCure(),
			Summary: fmt.Sprintf("Role %s may not see every job in %s, and no census can tell: the table's owner has changed, or is held to its policies too.%s",
				look.Role, look.Table, e.explain(audit.Policies)),
		}
	default:
		return Verdict{}
	}
}

// checkUpdates finds jobs that can be read, but not claimed.
func checkUpdates(e Evidence) Verdict {
	look := e.Look
	switch {
	case e.Watch:
		return Verdict{}
	case !look.Writable:
		return Verdict{
			State: Denied, Cause: PermissionDenied, Fix: e.cure(audit.Grants, "Grant UPDATE on "+look.Table+" to "+look.Role+"."),
			Summary: fmt.Sprintf("Role %s may read %s, but not update it.", look.Role, look.Table),
		}
	case look.Canary.Unlockable, e.Leftovers.Obstacle == Filtered, e.Catalog != nil && e.Catalog.Update == audit.None:
		return Verdict{
			State: Blind, Cause: UpdatesHidden, Fix: e.policyCure(),
			Summary: fmt.Sprintf("Role %s can read jobs in %s, but a policy hides them from its claims; %s due.%s",
				look.Role, look.Table, count(look.Counts.Due, CountLimit, "job"), e.explain(audit.Policies)),
		}
	default:
		return Verdict{}
	}
}
