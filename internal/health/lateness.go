package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// An overrun is a line whose jobs may have waited for longer than they should.
type overrun struct {
	since time.Time
	grace time.Duration // How long it takes to be sure of that.
	late  bool
}

// followLateness does not go by a job's due time alone: one that was backdated, or
// that sat out a pause, is old without having been in line.
func (e *Evidence) followLateness() {
	l, t := &e.line, &e.throughput
	if len(e.Work.Holds.Rests) > 0 {
		t.restedAt = e.Now
	}
	toFinish := AtRate(e.Counts.Due, t.finishing)
	oldest := Earlier(e.OldestDue, e.Depth.Oldest)
	l.waited = e.Now.Sub(oldest)
	if oldest.IsZero() { // A table with no times leaves only the line's length to go by.
		l.waited = max(e.Now.Sub(l.movedAt), min(e.Now.Sub(l.since), toFinish))
	}
	l.waited = min(l.waited, e.Now.Sub(e.Work.LimitedAt))
	if e.MaxWait <= 0 || l.overrun.late && l.waited > e.MaxWait*3/4 { // A wait that hovers at the limit is one incident.
		return
	}
	l.overrun = overrun{}
	if l.waited <= e.MaxWait {
		l.overdueAt = time.Time{}
		// In a table with no times, a line that does not drain may be older than this worker.
		if e.OldestDue.IsZero() && (toFinish == 0 && l.movedAt.Equal(l.since) || toFinish > e.MaxWait) {
			l.overrun = overrun{since: l.since, grace: e.MaxWait}
		}
		return
	}
	l.overdueAt = Earlier(l.overdueAt, e.Now)
	// A handler that asks for rests sets the pace itself, as long as it takes some jobs.
	if e.Now.Sub(t.restedAt) >= paceWindow || e.Now.Sub(t.progressAt) >= e.MaxWait {
		toConfirm := max(min(e.StallAfter, e.MaxWait/4), shortestStall/3)
		untilSlow := e.MaxWait - toFinish - l.overdueAt.Sub(l.since)
		grace := max(toConfirm, untilSlow)
		l.overrun = overrun{since: l.overdueAt, grace: grace, late: e.Now.Sub(l.overdueAt) >= grace}
	}
}

func checkLateness(e Evidence) finding {
	overrun := e.line.overrun
	if overrun.since.IsZero() {
		return finding{}
	}
	summary := fmt.Sprintf("A job in %s has been in line for %s, and CANARYQ_MAX_WAIT is %s; %s due. %s",
		e.Table, text.Roughly(e.line.waited), text.Roughly(e.MaxWait), e.dueJobs(), e.throughput.outlook(e.Counts.Due))
	fix := "Add workers, raise CANARYQ_CONCURRENCY, or make the handler faster. If such a wait is fine, raise CANARYQ_MAX_WAIT."
	rests := e.Work.Holds.Rests
	if len(rests) > 0 {
		until := slices.MaxFunc(rests, func(a, b Rest) int { return a.Until.Compare(b.Until) }).Until
		summary += " The handler has asked for a rest of another " + text.Roughly(until.Sub(e.Now)) + "."
		fix = "Raise the limit of the service behind the handler. If such a wait is fine, raise CANARYQ_MAX_WAIT."
	}
	return finding{grace: overrun.grace, silent: true, common: true, Verdict: queue.Verdict{
		State: queue.Late, Cause: queue.Backlog, Since: overrun.since, InGrace: !overrun.late, Summary: summary, Fix: fix,
	}}
}

// outlook words the rates, and the time to drain.
func (t throughput) outlook(due int) string {
	drained := func(perSecond float64) string {
		if due >= queue.CountLimit {
			return "drain in at least " + text.Roughly(AtRate(due, perSecond)) + "."
		}
		return "drain in about " + text.Roughly(AtRate(due, perSecond)) + "."
	}
	rates := fmt.Sprintf("They arrive at %s and finish at %s", text.Rate(t.arriving), text.Rate(t.finishing))
	switch {
	case t.finishing <= 0:
		return "None has finished in the last minute, so the time to drain is unknown."
	case t.arriving < 0:
		return "They finish at " + text.Rate(t.finishing) + ", so with no new ones the line would " + drained(t.finishing)
	case t.arriving >= t.finishing:
		return rates + ", so the line does not shrink. With no new ones it would " + drained(t.finishing)
	default:
		return rates + ", so the line will " + drained(t.finishing-t.arriving)
	}
}

// A Hold is the due job that a limit has held longest, and for how long no job has started under that limit.
type Hold struct {
	JobID string
	For   time.Duration
}

// checkLimits lets a limit hold jobs for as long as it moves.
func checkLimits(e Evidence) queue.Verdict {
	if e.MaxWait <= 0 || e.Hold.For <= e.MaxWait || e.Held() {
		return queue.Verdict{}
	}
	return queue.Verdict{
		State: queue.Late, Cause: queue.LimitStuck,
		Summary: fmt.Sprintf("A limit has held job %.60q in %s for %s, and no job under that limit has started meanwhile; "+
			"CANARYQ_MAX_WAIT is %s.",
			e.Hold.JobID, e.Table, text.Roughly(e.Hold.For), text.Roughly(e.MaxWait)),
		Fix: "`canaryq why " + text.Shell(e.Hold.JobID) + "` names the limit. " +
			"Look at the jobs that fill it, or that come first in the group, and cancel any that hang; " +
			"or raise it: `canaryq limit list` shows its bounds. If such a wait is fine, raise CANARYQ_MAX_WAIT.",
	}
}

// An Order is a pause or a stop.
type Order struct {
	Stop  bool
	Since time.Time `json:"since"`
	By    string    `json:"paused_by"` // Empty if it did not say.
}

// LongPause is the verdict on an order that has held due jobs for longer than maxPause. Otherwise it has no state.
func LongPause(order Order, table string, due int, maxPause time.Duration, now time.Time) queue.Verdict {
	if order.Since.IsZero() || maxPause <= 0 || due == 0 || now.Sub(order.Since) <= maxPause {
		return queue.Verdict{}
	}
	how, undo := "paused", "resume"
	if order.Stop {
		how, undo = "stopped", "start"
	}
	if order.By != "" {
		how += fmt.Sprintf(" by %.60q", order.By)
	}
	return queue.Verdict{
		State: queue.Late, Cause: queue.LongPause, Since: order.Since.Add(maxPause).UTC(), Table: table, Counts: queue.Counts{Due: due},
		Summary: fmt.Sprintf("The queue was %s %s ago, and has %s in %s.",
			how, text.Roughly(now.Sub(order.Since)), count(due, queue.CountLimit, "due job"), table),
		Fix: "Run `canaryq " + undo + "`, or cancel the jobs. If it is meant to last, raise CANARYQ_MAX_PAUSE.",
	}
}
