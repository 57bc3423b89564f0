// Package health decides whether a queue is healthy. It does no I/O: [Judge]
// turns evidence into a verdict.
package health

import (
	"slices"

	"github.com/canaryq/canaryq/queue"
)

// A check returns a verdict with no state if it finds nothing wrong.
type check func(Evidence) queue.Verdict

// allChecks joins the topics' lists. Of two findings that are equally bad, the earlier is reported.
var allChecks = slices.Concat(
	blindnessChecks, refusalChecks, stallChecks, watchChecks, supplyChecks, failingChecks, latenessChecks,
	[]check{checkFlow, checkTemporal},
)

// Judge returns the worst that any check finds. A queue is healthy only if none finds anything.
func Judge(e Evidence) queue.Verdict {
	checks := allChecks
	if e.Failure != nil {
		checks = []check{checkTables, checkSnapshot, checkTemporal}
	}
	verdict := queue.Verdict{State: e.activity()}
	// Even a healthy verdict says why jobs wait. Those that wait for a handler's rest to end are not in Head.
	if verdict.State != queue.Paused && len(e.Snapshot.Head)+len(e.Work.Holds.Rests) > 0 {
		verdict.Summary, verdict.Fix = e.Work.Holds.explain()
	}
	for _, check := range checks {
		if found := check(e); found.State != "" && found.WorseThan(verdict) {
			verdict = found
		}
	}
	verdict.Role, verdict.Table, verdict.Identity = e.Snapshot.Role, e.Snapshot.Table, e.Snapshot.Identity
	verdict.Counts, verdict.OldestDue, verdict.CheckedAt = e.Snapshot.Counts, e.Snapshot.OldestDue, e.Now
	verdict.Pace = e.Pace
	return verdict
}

func (e Evidence) activity() queue.State {
	switch {
	case e.Paused:
		return queue.Paused
	case len(e.Snapshot.Head) > 0 || e.Snapshot.Limited || e.Snapshot.Counts.Running > 0:
		return queue.Working
	default:
		return queue.Idle
	}
}
