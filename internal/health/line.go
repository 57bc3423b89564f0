package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// claimLimit is longer than any one claim may take.
const claimLimit = 12 * time.Second

// checkLine is the account of the due jobs that this worker could take. Either
// they move, or something that has a verdict of its own holds them. What is left
// over is an incident, whatever its cause.
func checkLine(e Evidence) queue.Verdict {
	line, work := e.Line, e.Work
	due := count(e.Snapshot.Counts.Due, queue.CountLimit, "job")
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

func (w Work) hasReasonNotToClaim() bool {
	return w.isFull() || w.Holds.Any() || !w.HandlerDownSince.IsZero() || w.ClaimFailure != nil || w.WriteFailure != nil
}

// Unpolled is a Temporal task queue that jobs' workflows wait on, and that nobody polls.
type Unpolled struct {
	TaskQueue string
	Since     time.Time
	// Refused says that it has pollers, and that they fail every workflow's task.
	Refused bool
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

func checkLateness(e Evidence) queue.Verdict {
	line, due := e.Line, e.Snapshot.Counts.Due
	if line.LateSince.IsZero() {
		return queue.Verdict{}
	}
	summary := fmt.Sprintf("A job in %s has been in line for %s, and CANARYQ_MAX_WAIT is %s; %s due. %s",
		e.Snapshot.Table, text.Roughly(line.Waited), text.Roughly(e.MaxWait), count(due, queue.CountLimit, "job"), line.outlook(due))
	fix := "Add workers, raise CANARYQ_CONCURRENCY, or make the handler faster. If such a wait is fine, raise CANARYQ_MAX_WAIT."
	if rests := e.Work.Holds.Rests; len(rests) > 0 {
		until := slices.MaxFunc(rests, func(a, b Rest) int { return a.Until.Compare(b.Until) }).Until
		summary += " The handler has asked for a rest of another " + text.Roughly(until.Sub(e.Now)) + "."
		fix = "Raise the limit of the service behind the handler. If such a wait is fine, raise CANARYQ_MAX_WAIT."
	}
	return queue.Verdict{State: queue.Late, Cause: queue.Backlog, Since: line.LateSince, Summary: summary, Fix: fix}
}

// outlook words the rates, and the time to drain.
func (l Line) outlook(due int) string {
	about := "about "
	if due >= queue.CountLimit {
		about = "at least "
	}
	rates := fmt.Sprintf("They arrive at %s and finish at %s", text.Rate(l.Arriving), text.Rate(l.Finishing))
	switch {
	case l.Finishing <= 0:
		return "None has finished in the last minute, so the time to drain is unknown."
	case l.Arriving < 0:
		return fmt.Sprintf("They finish at %s, so with no new ones the line would drain in %s%s.", text.Rate(l.Finishing), about, text.Roughly(l.toFinish(due)))
	case l.Arriving >= l.Finishing:
		return fmt.Sprintf("%s, so the line does not shrink. With no new ones it would drain in %s%s.", rates, about, text.Roughly(l.toFinish(due)))
	default:
		return fmt.Sprintf("%s, so the line will drain in %s%s.", rates, about, text.Roughly(atRate(due, l.Finishing-l.Arriving)))
	}
}
