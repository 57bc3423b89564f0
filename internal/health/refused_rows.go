package health

import (
	"fmt"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// Refused are due rows of an adopted table that claims pass over because of a fault.
type Refused struct {
	IDs     []string // The first to be refused comes first. With none, the fault is the whole table's.
	Failure Failure  // That of the first.
}

func checkRefusedRows(e Evidence) queue.Verdict {
	refused := e.Snapshot.Refused
	switch {
	case refused.Failure.Cause == "" || e.Paused || e.Stopped:
		return queue.Verdict{}
	case len(refused.IDs) == 0:
		return e.refusedClaim(refused.Failure, "jobs")
	}
	rows := fmt.Sprintf("%s (id %s)", count(len(refused.IDs), HeadLength, "due job"), quoteSome(refused.IDs))
	if refused.Failure.Cause == queue.Unclaimable {
		return e.stall(refused.Failure.Since, queue.Unclaimable,
			fmt.Sprintf("Role %s cannot claim %s in %s: %s.%s", e.Snapshot.Role, rows, e.Snapshot.Table, refused.Failure.Detail, e.explain(doctor.Triggers)),
			"Change or drop the trigger or rule that discards the update; `canaryq doctor` lists them.")
	}
	verdict := e.refusedClaim(refused.Failure, rows)
	if verdict.Cause != queue.ClaimsFail { // While one row's claim runs into its time limit, the others do wait.
		verdict.Summary += " Other rows are not held up."
	}
	if verdict.Cause == queue.StatementRefused {
		verdict.Fix = "Correct or delete those rows, and they are tried again within a minute. Or: " + verdict.Fix
	}
	return verdict
}
