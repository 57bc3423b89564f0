// Package health decides whether a queue is healthy. It does no I/O: [Troubles.Judge]
// turns evidence into a verdict.
package health

import (
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// A finding is trouble that only shows over time or through work. It has no state if nothing was found.
// Its Since is this worker's first sighting, which may be inside its grace.
type finding struct {
	queue.Verdict
	grace time.Duration

	silent  bool // The queue counts as healthy during the grace.
	common  bool // Healthy queues show it too, for a moment.
	local   bool // It may be one worker's alone, so its grace is not passed on.
	byWork  bool // A worker that has run no job cannot see it.
	refuted bool // Other workers show that it is no trouble.

	// If known, these tell it from another trouble of its cause. Subjects are mostly ids of jobs.
	subjects, kinds []string
}

// plainVerdict returns the worst that one snapshot shows to any worker. Of two that are equally bad, the earlier is reported.
func (e Evidence) plainVerdict() queue.Verdict {
	verdict := queue.Verdict{State: queue.Idle}
	found := []queue.Verdict{checkIdentity(e), TablesHidden(e.Role, e.HiddenTables)}
	if e.Failure == nil {
		verdict = e.activity()
		found = []queue.Verdict{
			checkIdentity(e), checkPrimary(e), checkCanary(e), checkCensus(e), TablesHidden(e.Role, e.HiddenTables),
			checkNeeds(e), checkUpdates(e), checkLimits(e),
			// A stopped queue has no workflow to tell, so its warning is sent from outside.
			LongPause(e.Pause, e.Table, e.Counts.Due, e.MaxPause, e.Now),
		}
	}
	return queue.Worst(verdict, slices.DeleteFunc(found, func(v queue.Verdict) bool { return v.State == "" })...)
}

func (e Evidence) findings() []finding {
	found := []finding{e.refusal(e.Failure, "read")}
	if e.Failure == nil {
		found = []finding{
			checkWrites(e), checkRenewals(e), checkClaims(e), checkRefusedRows(e), checkHandlerDown(e), checkHandlerHung(e),
			checkUnhandled(e), checkPollers(e), checkLeftovers(e), checkLine(e), checkStatuses(e), checkOrphans(e),
			checkLanes(e), checkStuckRows(e), checkSchedules(e), checkArrivals(e), checkFailing(e), checkLateness(e), checkBusyLanes(e),
			e.refusal(e.FlowFailure, "read the schedules or the history of"), checkListener(e),
		}
	}
	return slices.DeleteFunc(append(found, checkTemporal(e)), func(f finding) bool { return f.State == "" })
}

// isFirm reports whether a finding is more than a healthy queue shows, and so worth a row.
func (e Evidence) isFirm(f finding) bool {
	fleeting := f.common && e.Now.Sub(f.Since) < max(shortestStall, e.StallAfter/6)
	return !f.InGrace || !f.local && !fleeting
}

func (e Evidence) withFacts(verdict queue.Verdict) queue.Verdict {
	verdict.Role, verdict.Table, verdict.Identity = e.Role, e.Table, e.Identity
	verdict.Counts, verdict.OldestDue, verdict.Pace = e.Counts, e.OldestDue, e.Pace
	verdict.Worker, verdict.CheckedAt = e.Worker, e.Now
	return verdict
}

// activity is the verdict if nothing is wrong.
func (e Evidence) activity() queue.Verdict {
	verdict := queue.Verdict{State: queue.Idle}
	switch {
	case e.Paused:
		return queue.Verdict{State: queue.Paused}
	case len(e.Head) > 0 || e.Limited || e.Counts.Running > 0:
		verdict.State = queue.Working
	}
	// Even a healthy verdict says why jobs wait. Those that wait for a handler's rest to end are not in Head.
	if len(e.Head)+len(e.Work.Holds.Rests) > 0 {
		verdict.Summary, verdict.Fix = e.Work.Holds.explain()
	}
	return verdict
}
