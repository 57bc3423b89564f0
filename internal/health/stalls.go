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

// stallChecks find due jobs that do not start.
var stallChecks = []check{checkHandlers, checkPollers, checkLeftovers, checkLine, checkOddRows}

type stallFacts struct {
	Leftovers Leftovers
	Unhandled Unhandled
	Odd       OddRows
	Line      Line
	Pace      queue.Pace
	// PeersBlocked says that each other worker, if there is any, is full and has finished nothing lately.
	PeersBlocked bool
}

// stall returns the verdict on trouble that began at since. It has no state during the
// grace period, or while an order holds the jobs anyway.
func (e Evidence) stall(since time.Time, cause queue.Cause, summary, fix string) queue.Verdict {
	if since.IsZero() || e.inGrace(since) || e.held() {
		return queue.Verdict{}
	}
	return queue.Verdict{State: queue.Stalled, Cause: cause, Since: since, Summary: summary, Fix: fix}
}

func checkHandlers(e Evidence) queue.Verdict {
	trouble, fix := "The handler's endpoint is down", "Bring the endpoint back, or correct its address, which for an HTTP handler is CANARYQ_HANDLER_URL."
	if len(e.Work.Holds.Rests) > 0 {
		trouble, fix = "The handler asks for one rest after another and takes no job", "Look at its rate limit or quota."
	}
	if down := e.stall(e.Work.HandlerDownSince, queue.HandlerDown,
		fmt.Sprintf("%s, so jobs in %s are held back, at no cost to their attempts; %s due.",
			trouble, e.Snapshot.Table, e.dueJobs()),
		fix+" The worker resumes by itself."); down.State != "" {
		return down
	}
	if hung := e.stall(e.Work.HandlerHungSince, queue.HandlerHung,
		fmt.Sprintf("The handler does not answer: one job after another in %s times out, each at the cost of an attempt; %s due.",
			e.Snapshot.Table, e.dueJobs()),
		"Restart the handler or what it waits for; `canaryq pause` saves the attempts meanwhile. If the jobs need longer, raise CANARYQ_JOB_TIMEOUT."); hung.State != "" {
		return hung
	}
	return e.stall(e.Unhandled.Since, queue.NoHandler,
		fmt.Sprintf("Jobs wait in %s, and no live worker handles their kind: %s.", e.Snapshot.Table, quoteSome(e.Unhandled.Kinds)),
		"Start a worker that handles the kind, or cancel the jobs.")
}

const discardedUpdateFix = "Change or drop the trigger or rule that discards the update; `canaryq doctor` lists them."

func checkLeftovers(e Evidence) queue.Verdict {
	left := e.Leftovers
	if !left.Overdue {
		return queue.Verdict{}
	}
	jobs := count(len(left.IDs), HeadLength, "due job") + " in " + e.Snapshot.Table
	switch left.Obstacle {
	case Locked:
		return e.stall(left.Since, queue.RowsLocked,
			fmt.Sprintf("Role %s cannot claim %s: another transaction holds the rows.%s", e.Snapshot.Role, jobs, blockersSummary(e.Blockers)),
			blockersFix(e.Blockers))
	default:
		return e.stall(left.Since, queue.Unclaimable,
			fmt.Sprintf("Role %s cannot claim %s: its update has no effect.%s", e.Snapshot.Role, jobs, e.explain(doctor.Triggers)),
			discardedUpdateFix)
	}
}

func checkOddRows(e Evidence) queue.Verdict {
	odd := e.Odd
	if odd.Unknown > 0 {
		return e.stall(odd.Since, queue.UnknownStatus,
			fmt.Sprintf("%s has %s that will never run, with a status that the mapping does not know: %s.",
				e.Snapshot.Table, count(odd.Unknown, OddLimit, "row"), quoteSome(odd.Statuses)),
			"Correct the producer and those rows, or run `canaryq adopt --apply` "+AdmitStatuses(odd.Statuses...)+".")
	}
	return e.stall(odd.Since, queue.Orphaned,
		fmt.Sprintf("%s has %s marked as running that no worker holds.", e.Snapshot.Table, count(odd.Orphans, OddLimit, "row")),
		"Stop any other program that works the table, then run `canaryq adopt --requeue-running --apply`.")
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
func checkLine(e Evidence) queue.Verdict {
	line, work := e.Line, e.Work
	due := e.dueJobs()
	switch {
	case line.Since.IsZero(), work.Unpolled.TaskQueue != "":
		return queue.Verdict{}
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
		return e.stall(line.StuckSince, queue.SlotsStuck,
			fmt.Sprintf("Jobs wait in %s, and for %s the worker has had no room for them: it runs %s of kind %s, and none finishes; %s due.",
				e.Snapshot.Table, text.Roughly(e.Now.Sub(line.StuckSince)), runs, quoteSome(distinct(kinds)), due),
			"Look at the handler and at what it waits for; `canaryq jobs list --state running` names the jobs. "+
				"If they rightly take this long, raise "+room+" or CANARYQ_STALL_AFTER.")
	case e.Now.Sub(later(line.MovedAt, work.LastClaim)) > max(e.StallAfter, claimLimit) && !work.hasReasonNotToClaim():
		return e.stall(line.MovedAt, queue.ClaimsFail,
			fmt.Sprintf("The worker has free slots, and has completed no claim in %s for %s; %s due.",
				e.Snapshot.Table, text.Roughly(e.Now.Sub(later(line.MovedAt, work.LastClaim))), due),
			"Look for the worker's statements in pg_stat_activity, and read its log. If neither shows a cause, restart it.")
	default:
		return queue.Verdict{}
	}
}

func checkPollers(e Evidence) queue.Verdict {
	if unpolled := e.Work.Unpolled; unpolled.Refused {
		return e.stall(unpolled.Since, queue.NoPoller,
			fmt.Sprintf("Jobs in %s wait for their workflows, and no Temporal worker on task queue %.100q can run them: their tasks fail again and again.",
				e.Snapshot.Table, unpolled.TaskQueue),
			"Register the workflow type that CANARYQ_HANDLER_WORKFLOW names on that worker, or mend its panic. Temporal's web UI has the error.")
	}
	return e.stall(e.Work.Unpolled.Since, queue.NoPoller,
		fmt.Sprintf("Jobs in %s wait for their workflows, and no Temporal worker polls task queue %.100q.", e.Snapshot.Table, e.Work.Unpolled.TaskQueue),
		"Start the Temporal worker for that task queue, in this namespace. If CANARYQ_HANDLER_TASK_QUEUE is wrong, correct it; "+
			"workflows that have begun stay on the old task queue, so cancel their jobs and retry them.")
}
