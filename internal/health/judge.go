// Package health decides whether a queue is healthy. It does no I/O: [Troubles.Judge]
// turns evidence into a verdict.
package health

import (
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
	byWork  bool // A worker that has run no job cannot see it.
	refuted bool // Other workers show that it is no trouble.

	// If known, these tell it from another trouble of its cause. Subjects are mostly ids of jobs.
	subjects, kinds []string
}

// Judge is [Troubles.Judge] for a single check.
func Judge(e Evidence) queue.Verdict {
	verdict, _ := new(Troubles).Judge(e)
	return verdict
}

// plainVerdict returns the worst that one snapshot shows to any worker. Of two that are equally bad, the earlier is reported.
func (e Evidence) plainVerdict() queue.Verdict {
	if e.Failure != nil {
		return queue.Worst(queue.Verdict{State: queue.Idle}, e.found(checkIdentity, checkTables)...)
	}
	verdict := queue.Verdict{State: e.activity()}
	// Even a healthy verdict says why jobs wait. Those that wait for a handler's rest to end are not in Head.
	if verdict.State != queue.Paused && len(e.Snapshot.Head)+len(e.Work.Holds.Rests) > 0 {
		verdict.Summary, verdict.Fix = e.Work.Holds.explain()
	}
	return queue.Worst(verdict, e.found(
		checkIdentity, checkPrimary, checkCanary, checkCensus, checkTables, checkNeeds, checkUpdates, checkLimits, checkPause)...)
}

func (e Evidence) found(checks ...func(Evidence) queue.Verdict) (found []queue.Verdict) {
	for _, check := range checks {
		verdict := check(e)
		if verdict.State != "" {
			found = append(found, verdict)
		}
	}
	return found
}

func (e Evidence) findings() (found []finding) {
	checks := []func(Evidence) finding{
		checkWrites, checkRenewals, checkClaims, checkRefusedRows,
		checkHandlerDown, checkHandlerHung, checkUnhandled, checkPollers, checkLeftovers, checkLine, checkStatuses, checkOrphans,
		checkLanes, checkStuckRows, checkSchedules, checkArrivals, checkFailing, checkLateness, checkFlow, checkTemporal,
	}
	if e.Failure != nil {
		checks = []func(Evidence) finding{checkSnapshot, checkTemporal}
	}
	for _, check := range checks {
		f := check(e)
		if f.State != "" {
			found = append(found, f)
		}
	}
	return found
}

// isFirm reports whether a finding is more than a healthy queue shows, and so worth a row.
func (e Evidence) isFirm(f finding) bool {
	return !f.common || !f.InGrace || e.Now.Sub(f.Since) >= max(shortestStall, e.StallAfter/6)
}

func (e Evidence) withFacts(verdict queue.Verdict) queue.Verdict {
	verdict.Role, verdict.Table, verdict.Identity = e.Snapshot.Role, e.Snapshot.Table, e.Snapshot.Identity
	verdict.Counts, verdict.OldestDue, verdict.Pace = e.Snapshot.Counts, e.Snapshot.OldestDue, e.Pace
	verdict.Worker, verdict.CheckedAt = e.Worker, e.Now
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
