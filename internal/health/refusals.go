package health

import (
	"cmp"
	"fmt"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// checkRenewals finds leases that will run out under running jobs, which then begin again for ever.
func checkRenewals(e Evidence) finding {
	return e.refusal(e.Work.RenewFailure, "renew the leases of running jobs in").ofWork()
}

func checkClaims(e Evidence) finding {
	return e.refusedClaim(cmp.Or(e.Work.ClaimFailure, e.Work.UpkeepFailure), "jobs").ofWork()
}

func (e Evidence) refusedClaim(failure *Failure, what string) finding {
	if e.Held() {
		return finding{}
	}
	found := e.refusal(failure, "claim "+what+" in")
	if found.Cause == queue.CheckFailed { // The check itself went through.
		found.Cause = queue.ClaimsFail
		found.Summary += e.explain(doctor.Triggers)
		found.Fix = "Look for a slow trigger or policy on the table; `canaryq doctor` lists them. " + found.Fix
	}
	return found
}

func checkWrites(e Evidence) finding {
	if e.Work.WriteFailure == nil {
		return finding{}
	}
	outcomes := countIDs(e.Work.Unwritten, queue.CountLimit, "outcome")
	found := e.refusal(e.Work.WriteFailure, "record "+outcomes+" in")
	if e.Work.WritesAreAlone && found.Cause == queue.StatementRefused {
		found.Fix = "Correct those rows, and their outcomes are recorded within seconds. Or: " + found.Fix
	}
	// One bad row must not keep another's id out of the alert.
	rows := checkRefusedRows(e)
	if rows.State != "" && (!rows.InGrace || !rows.silent) && len(e.Refused.IDs) > 0 {
		found.Summary += " " + rows.Summary
	}
	return found.ofWork()
}

// Refused are due rows of an adopted table that claims pass over because of a fault.
type Refused struct {
	IDs     []string // The first to be refused comes first. With none, the fault is the whole table's.
	Failure Failure  // That of the first.
}

func checkRefusedRows(e Evidence) finding {
	refused := e.Refused
	switch {
	case refused.Failure.Cause == "" || e.Held():
		return finding{}
	case len(refused.IDs) == 0:
		return e.refusedClaim(&refused.Failure, "jobs")
	}
	rows := countIDs(refused.IDs, HeadLength, "due job")
	if refused.Failure.Cause == queue.Unclaimable {
		return e.stall(refused.Failure.Since, queue.Unclaimable,
			fmt.Sprintf("Role %s cannot claim %s in %s: %s.%s",
				e.Role, rows, e.Table, refused.Failure.Detail, e.explain(doctor.Triggers)),
			discardedUpdateFix)
	}
	found := e.refusedClaim(&refused.Failure, rows)
	if found.Cause != queue.ClaimsFail { // While one row's claim runs into its time limit, the others do wait.
		found.Summary += " Other rows are not held up."
	}
	if found.Cause == queue.StatementRefused {
		found.Fix = "Correct or delete those rows, and they are tried again within a minute. Or: " + found.Fix
	}
	return found
}

func countIDs(ids []string, limit int, thing string) string {
	return count(len(ids), limit, thing) + " (id " + quoteSome(ids) + ")"
}
