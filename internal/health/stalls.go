package health

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// HeadLength is how many of the next jobs a snapshot follows.
const HeadLength = 100

// stall returns nothing within the grace period, when such things are ordinary.
func (e Evidence) stall(since time.Time, cause queue.Cause, summary, fix string) queue.Verdict {
	if since.IsZero() || e.inGrace(since) || e.Paused || e.Stopped {
		return queue.Verdict{}
	}
	return queue.Verdict{State: queue.Stalled, Cause: cause, Since: since, Summary: summary, Fix: fix}
}

func checkHandlers(e Evidence) queue.Verdict {
	trouble, fix := "The handler's endpoint is down", "Bring the endpoint back, or correct CANARYQ_HANDLER_URL."
	if len(e.Work.Holds.Rests) > 0 {
		trouble, fix = "The handler asks for one rest after another and takes no job", "Look at its rate limit or quota."
	}
	if down := e.stall(e.Work.HandlerDownSince, queue.HandlerDown,
		fmt.Sprintf("%s, so jobs in %s are held back, at no cost to their attempts; %s due.",
			trouble, e.Snapshot.Table, count(e.Snapshot.Counts.Due, queue.CountLimit, "job")),
		fix+" The worker resumes by itself."); down.State != "" {
		return down
	}
	if hung := e.stall(e.Work.HandlerHungSince, queue.HandlerHung,
		fmt.Sprintf("The handler does not answer: one job after another in %s times out, each at the cost of an attempt; %s due.",
			e.Snapshot.Table, count(e.Snapshot.Counts.Due, queue.CountLimit, "job")),
		"Restart the handler or what it waits for; `canaryq pause` saves the attempts meanwhile. If the jobs need longer, raise CANARYQ_JOB_TIMEOUT."); hung.State != "" {
		return hung
	}
	return e.stall(e.Unhandled.Since, queue.NoHandler,
		fmt.Sprintf("Jobs wait in %s, and no live worker handles their kind: %s.", e.Snapshot.Table, quoteSome(e.Unhandled.Kinds)),
		"Start a worker that handles the kind, or cancel the jobs.")
}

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
			"Change or drop the trigger or rule that discards the update; `canaryq doctor` lists them.")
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

const mostQuoted = 5

// quoteSome keeps a list of users' words short and printable.
func quoteSome(words []string) string {
	var quoted []string
	for _, word := range words[:min(len(words), mostQuoted)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", word))
	}
	if len(words) > mostQuoted {
		quoted = append(quoted, "and "+strconv.Itoa(len(words)-mostQuoted)+" more")
	}
	return strings.Join(quoted, ", ")
}
