package health

import (
	"cmp"
	"fmt"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// refusalChecks report the worker's statements that failed.
var refusalChecks = []check{checkWrites, checkRenewals, checkClaims, checkRefusedRows}

type refusalFacts struct {
	Blockers []Blocker
	// FlowFailure is set when the schedules, or the history of the queue's jobs, could not be read.
	FlowFailure *Failure
}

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

func checkClaims(e Evidence) queue.Verdict {
	failure := cmp.Or(e.Work.ClaimFailure, e.Work.UpkeepFailure)
	if failure == nil || e.held() {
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

// Refused are due rows of an adopted table that claims pass over because of a fault.
type Refused struct {
	IDs     []string // The first to be refused comes first. With none, the fault is the whole table's.
	Failure Failure  // That of the first.
}

func checkRefusedRows(e Evidence) queue.Verdict {
	refused := e.Snapshot.Refused
	switch {
	case refused.Failure.Cause == "" || e.held():
		return queue.Verdict{}
	case len(refused.IDs) == 0:
		return e.refusedClaim(refused.Failure, "jobs")
	}
	rows := fmt.Sprintf("%s (id %s)", count(len(refused.IDs), HeadLength, "due job"), quoteSome(refused.IDs))
	if refused.Failure.Cause == queue.Unclaimable {
		return e.stall(refused.Failure.Since, queue.Unclaimable,
			fmt.Sprintf("Role %s cannot claim %s in %s: %s.%s", e.Snapshot.Role, rows, e.Snapshot.Table, refused.Failure.Detail, e.explain(doctor.Triggers)),
			discardedUpdateFix)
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
