package health

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// stall returns the finding of due jobs that have not started since then. It has no state while an order holds them anyway.
func (e Evidence) stall(since time.Time, cause queue.Cause, summary, fix string) finding {
	if since.IsZero() || e.Held() {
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
	e = e.confirmedAt(e.nextTry(Trouble{})) // Another worker may have made that try.
	trouble := "The handler's endpoint is down"
	fix := "Bring the endpoint back, or correct its address, which for an HTTP handler is CANARYQ_HANDLER_URL."
	if len(e.Work.Holds.Rests) > 0 {
		trouble, fix = "The handler asks for one rest after another and takes no job", "Look at its rate limit or quota."
	}
	return e.stall(e.Work.HandlerDownSince, queue.HandlerDown,
		fmt.Sprintf("%s, so jobs in %s are held back, and only a few are tried.", trouble, e.Table),
		fix+" The worker resumes by itself.").ofWork()
}

func checkHandlerHung(e Evidence) finding {
	if e.Work.Abandoned > 0 {
		return e.stall(e.Work.HandlerHungSince, queue.HandlerHung,
			fmt.Sprintf("The handler ignores its context: %d calls still run after their jobs ended, so it gets no more jobs in %s; %s due.",
				e.Work.Abandoned, e.Table, e.dueJobs()),
			"Restart the worker, and make the handler return when its context ends.").ofWork()
	}
	return e.stall(e.Work.HandlerHungSince, queue.HandlerHung,
		fmt.Sprintf("The handler does not answer: one job after another in %s times out, each at the cost of an attempt; %s due.",
			e.Table, e.dueJobs()),
		"Restart the handler or what it waits for; `canaryq pause` saves the attempts meanwhile. "+
			"If the jobs need longer, raise CANARYQ_JOB_TIMEOUT.").ofWork()
}

// claimLimit is longer than any one claim may take.
const claimLimit = 12 * time.Second

// checkLine catches whatever the other checks miss. The due jobs that this worker could
// take must move, unless something that another check reports holds them.
func checkLine(e Evidence) finding {
	line, work := e.line, e.Work
	due := e.dueJobs()
	triedAt := Later(line.movedAt, work.LastClaim)
	switch {
	case line.since.IsZero(), work.Unpolled.TaskQueue != "":
		return finding{}
	case !line.stuckSince.IsZero():
		kinds := xslices.Map(runsOf(line.stuckKind, work.Running), func(run Run) string { return run.Kind })
		runs := count(len(kinds), work.Slots+1, "job")
		room := "CANARYQ_CONCURRENCY"
		if work.Holds.MemoryFull {
			room = "CANARYQ_PAYLOAD_MEMORY"
		}
		found := e.stall(line.stuckSince, queue.SlotsStuck,
			fmt.Sprintf("Jobs wait in %s, and for %s the worker has had no room for them: "+
				"it runs %s of kind %s, and none finishes; %s due.",
				e.Table, text.Roughly(e.Now.Sub(line.stuckSince)), runs, quoteSome(distinct(kinds)), due),
			"Look at the handler and at what it waits for; `canaryq jobs list --state running` names the jobs. "+
				"If they rightly take this long, raise "+room+" or CANARYQ_STALL_AFTER.")
		found.common = true
		return found.ofWork()
	case e.Now.Sub(triedAt) > claimLimit && !work.hasReasonNotToClaim():
		return e.stall(triedAt, queue.ClaimsFail,
			fmt.Sprintf("The worker has free slots, and has completed no claim in %s for %s; %s due.",
				e.Table, text.Roughly(e.Now.Sub(triedAt)), due),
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
	summary := fmt.Sprintf("Jobs in %s wait for their workflows, and no Temporal worker "+trouble, e.Table, unpolled.TaskQueue)
	return e.stall(unpolled.Since, queue.NoPoller, summary, fix).ofWork()
}
