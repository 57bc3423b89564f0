package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// stall returns the finding of due jobs that have not started since then. It has no state while an order holds them anyway.
func (e Evidence) stall(since time.Time, cause queue.Cause, summary, fix string) finding {
	if since.IsZero() || e.held() {
		return finding{}
	}
	return finding{
		Verdict: queue.Verdict{State: queue.Stalled, Cause: cause, Since: since, InGrace: e.inGrace(since), Summary: summary, Fix: fix},
		grace:   e.StallAfter, silent: true,
	}
}

func (f finding) ofWork() finding {
	f.byWork = true
	return f
}

func checkHandlerDown(e Evidence) finding {
	trouble := "The handler's endpoint is down"
	fix := "Bring the endpoint back, or correct its address, which for an HTTP handler is CANARYQ_HANDLER_URL."
	if len(e.Work.Holds.Rests) > 0 {
		trouble, fix = "The handler asks for one rest after another and takes no job", "Look at its rate limit or quota."
	}
	return e.stall(e.Work.HandlerDownSince, queue.HandlerDown,
		fmt.Sprintf("%s, so jobs in %s are held back, at no cost to their attempts; %s due.", trouble, e.Snapshot.Table, e.dueJobs()),
		fix+" The worker resumes by itself.").ofWork()
}

func checkHandlerHung(e Evidence) finding {
	return e.stall(e.Work.HandlerHungSince, queue.HandlerHung,
		fmt.Sprintf("The handler does not answer: one job after another in %s times out, each at the cost of an attempt; %s due.",
			e.Snapshot.Table, e.dueJobs()),
		"Restart the handler or what it waits for; `canaryq pause` saves the attempts meanwhile. "+
			"If the jobs need longer, raise CANARYQ_JOB_TIMEOUT.").ofWork()
}

func checkUnhandled(e Evidence) finding {
	return e.stall(e.Unhandled.Since, queue.NoHandler,
		fmt.Sprintf("Jobs wait in %s, and no live worker handles their kind: %s.", e.Snapshot.Table, quoteSome(e.Unhandled.Kinds)),
		"Start a worker that handles the kind, or cancel the jobs.")
}

const discardedUpdateFix = "Change or drop the trigger or rule that discards the update; `canaryq doctor` lists them."

func checkLeftovers(e Evidence) finding {
	left := e.Leftovers
	cause, why, fix := queue.Unclaimable, "its update has no effect."+e.explain(doctor.Triggers), discardedUpdateFix
	if left.Obstacle == Locked {
		cause, why, fix = queue.RowsLocked, "another transaction holds the rows."+blockersSummary(e.Blockers), blockersFix(e.Blockers)
	}
	jobs := count(len(left.IDs), HeadLength, "due job")
	found := e.stall(left.Since, cause, fmt.Sprintf("Role %s cannot claim %s in %s: %s", e.Snapshot.Role, jobs, e.Snapshot.Table, why), fix)
	found.InGrace = found.InGrace || !left.Overdue
	found.common, found.subjects = true, left.IDs
	return found.ofWork()
}

func checkStatuses(e Evidence) finding {
	odd := e.Odd.Unknown
	found := e.stall(odd.Since, queue.UnknownStatus,
		fmt.Sprintf("%s has %s that will never run, with a status that the mapping does not know: %s.",
			e.Snapshot.Table, count(len(odd.IDs), OddLimit, "row"), quoteSome(e.Odd.Statuses)),
		"Correct the producer and those rows, or run `canaryq adopt --apply` "+AdmitStatuses(e.Odd.Statuses...)+".")
	found.subjects = odd.IDs
	return found
}

func checkOrphans(e Evidence) finding {
	odd := e.Odd.Orphans
	found := e.stall(odd.Since, queue.Orphaned,
		fmt.Sprintf("%s has %s marked as running that no worker holds.", e.Snapshot.Table, count(len(odd.IDs), OddLimit, "row")),
		"Stop any other program that works the table, then run `canaryq adopt --requeue-running --apply`.")
	found.subjects = odd.IDs
	return found
}

// AdmitStatuses says which of adopt's flags would make these statuses known. No list of values matches a NULL.
func AdmitStatuses(statuses ...string) string {
	var ways []string
	if slices.ContainsFunc(statuses, func(status string) bool { return status != "NULL" }) {
		ways = append(ways, "with the status added to --ready, --steps or --other")
	}
	if slices.Contains(statuses, "NULL") {
		ways = append(ways, "with --null-is-ready if a row with no status should run")
	}
	return strings.Join(ways, ", and ")
}

// claimLimit is longer than any one claim may take.
const claimLimit = 12 * time.Second

// checkLine catches whatever the other checks miss. The due jobs that this worker could
// take must move, unless something that another check reports holds them.
func checkLine(e Evidence) finding {
	line, work := e.Line, e.Work
	due := e.dueJobs()
	unclaimedFor := e.Now.Sub(later(line.MovedAt, work.LastClaim))
	switch {
	case line.Since.IsZero(), work.Unpolled.TaskQueue != "":
		return finding{}
	case !line.StuckSince.IsZero():
		var kinds []string
		for _, run := range work.Running {
			if line.StuckKind == "" || run.Kind == line.StuckKind {
				kinds = append(kinds, run.Kind)
			}
		}
		runs := count(len(kinds), work.Slots+1, "job")
		room := "CANARYQ_CONCURRENCY"
		if work.Holds.MemoryFull {
			room = "CANARYQ_PAYLOAD_MEMORY"
		}
		found := e.stall(line.StuckSince, queue.SlotsStuck,
			fmt.Sprintf("Jobs wait in %s, and for %s the worker has had no room for them: "+
				"it runs %s of kind %s, and none finishes; %s due.",
				e.Snapshot.Table, text.Roughly(e.Now.Sub(line.StuckSince)), runs, quoteSome(distinct(kinds)), due),
			"Look at the handler and at what it waits for; `canaryq jobs list --state running` names the jobs. "+
				"If they rightly take this long, raise "+room+" or CANARYQ_STALL_AFTER.")
		found.common = true
		return found.ofWork()
	case unclaimedFor > claimLimit && !work.hasReasonNotToClaim():
		return e.stall(later(line.MovedAt, work.LastClaim), queue.ClaimsFail,
			fmt.Sprintf("The worker has free slots, and has completed no claim in %s for %s; %s due.",
				e.Snapshot.Table, text.Roughly(unclaimedFor), due),
			"Look for the worker's statements in pg_stat_activity, and read its log. If neither shows a cause, restart it.").ofWork()
	default:
		return finding{}
	}
}

func checkPollers(e Evidence) finding {
	unpolled := e.Work.Unpolled
	trouble := "polls task queue %.100q."
	fix := "Start the Temporal worker for that task queue, in this namespace. If CANARYQ_HANDLER_TASK_QUEUE is wrong, correct it; " +
		"workflows that have begun stay on the old task queue, so cancel their jobs and retry them."
	if unpolled.Refused {
		trouble = "on task queue %.100q can run them: their tasks fail again and again."
		fix = "Register the workflow type that CANARYQ_HANDLER_WORKFLOW names on that worker, or mend its panic. " +
			"Temporal's web UI has the error."
	}
	summary := fmt.Sprintf("Jobs in %s wait for their workflows, and no Temporal worker "+trouble, e.Snapshot.Table, unpolled.TaskQueue)
	return e.stall(unpolled.Since, queue.NoPoller, summary, fix).ofWork()
}
