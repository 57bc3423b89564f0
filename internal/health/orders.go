package health

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// An Order is a pause or a stop.
type Order struct {
	Stop  bool
	Since time.Time
	By    string // Empty if it did not say.
}

// Forgotten is the verdict on an order that has held due jobs for longer than maxPause. Otherwise it has no state.
func Forgotten(order Order, table string, due int, maxPause time.Duration, now time.Time) queue.Verdict {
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
		Summary: fmt.Sprintf("The queue was %s %s ago, and has %s in %s.", how, text.Roughly(now.Sub(order.Since)), count(due, queue.CountLimit, "due job"), table),
		Fix:     "Run `canaryq " + undo + "`, or cancel the jobs. If it is meant to last, raise CANARYQ_MAX_PAUSE.",
	}
}

// checkPause leaves a stopped queue alone: it has no workflow to tell, so its warning is sent from outside.
func checkPause(e Evidence) queue.Verdict {
	if !e.Paused || e.Stopped {
		return queue.Verdict{}
	}
	return Forgotten(e.Pause, e.Snapshot.Table, e.Snapshot.Counts.Due, e.MaxPause, e.Now)
}
