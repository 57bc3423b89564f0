package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

func checkLateness(e Evidence) finding {
	line, due := e.Line, e.Snapshot.Counts.Due
	if line.Overdue.Since.IsZero() {
		return finding{}
	}
	summary := fmt.Sprintf("A job in %s has been in line for %s, and CANARYQ_MAX_WAIT is %s; %s due. %s",
		e.Snapshot.Table, text.Roughly(line.Waited), text.Roughly(e.MaxWait), count(due, queue.CountLimit, "job"), line.outlook(due))
	fix := "Add workers, raise CANARYQ_CONCURRENCY, or make the handler faster. If such a wait is fine, raise CANARYQ_MAX_WAIT."
	rests := e.Work.Holds.Rests
	if len(rests) > 0 {
		until := slices.MaxFunc(rests, func(a, b Rest) int { return a.Until.Compare(b.Until) }).Until
		summary += " The handler has asked for a rest of another " + text.Roughly(until.Sub(e.Now)) + "."
		fix = "Raise the limit of the service behind the handler. If such a wait is fine, raise CANARYQ_MAX_WAIT."
	}
	return finding{grace: line.Overdue.Grace, silent: true, common: true, Verdict: queue.Verdict{
		State: queue.Late, Cause: queue.Backlog, Since: line.Overdue.Since, InGrace: !line.Overdue.Late, Summary: summary, Fix: fix,
	}}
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
		return fmt.Sprintf("They finish at %s, so with no new ones the line would drain in %s%s.",
			text.Rate(l.Finishing), about, text.Roughly(l.toFinish(due)))
	case l.Arriving >= l.Finishing:
		return fmt.Sprintf("%s, so the line does not shrink. With no new ones it would drain in %s%s.",
			rates, about, text.Roughly(l.toFinish(due)))
	default:
		return fmt.Sprintf("%s, so the line will drain in %s%s.", rates, about, text.Roughly(atRate(due, l.Finishing-l.Arriving)))
	}
}

// A Hold is the due job that a limit has held longest, and for how long no job has started under that limit.
type Hold struct {
	JobID string
	For   time.Duration
}

// checkLimits lets a limit hold jobs for as long as it moves.
func checkLimits(e Evidence) queue.Verdict {
	if e.MaxWait <= 0 || e.Hold.For <= e.MaxWait || e.held() {
		return queue.Verdict{}
	}
	return queue.Verdict{
		State: queue.Late, Cause: queue.LimitStuck,
		Summary: fmt.Sprintf("A limit has held job %.60q in %s for %s, and no job under that limit has started meanwhile; "+
			"CANARYQ_MAX_WAIT is %s.",
			e.Hold.JobID, e.Snapshot.Table, text.Roughly(e.Hold.For), text.Roughly(e.MaxWait)),
		Fix: "`canaryq why " + text.Shell(e.Hold.JobID) + "` names the limit. " +
			"Look at the jobs that fill it, or that come first in the group, and cancel any that hang; " +
			"or raise it: `canaryq limit list` shows its bounds. If such a wait is fine, raise CANARYQ_MAX_WAIT.",
	}
}

// An Order is a pause or a stop.
type Order struct {
	Stop  bool
	Since time.Time
	By    string // Empty if it did not say.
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

// checkPause leaves a stopped queue alone: it has no workflow to tell, so its warning is sent from outside.
func checkPause(e Evidence) queue.Verdict {
	if !e.held() {
		return queue.Verdict{}
	}
	return LongPause(e.Pause, e.Snapshot.Table, e.Snapshot.Counts.Due, e.MaxPause, e.Now)
}
