// Package health decides whether a queue is healthy. It does no I/O: [Judge]
// turns evidence into a verdict.
package health

import (
	"strconv"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// A check returns a verdict with no state if it finds nothing wrong.
type check func(Evidence) queue.Verdict

// Judge returns the worst that any check finds, the earlier check winning a
// tie. A queue is healthy only if none finds anything.
func Judge(e Evidence) queue.Verdict {
	checks := []check{
		checkIdentity, checkPrimary, checkCanary, checkCensus, checkTables, checkNeeds, checkUpdates, checkWrites, checkRenewals,
		checkClaims, checkRefusedRows, checkHandlers, checkPollers, checkLeftovers, checkLimits, checkLine, checkOddRows, checkWatched,
		checkSchedules, checkFailing, checkArrivals, checkLateness, checkPause, checkFlow,
	}
	if e.Failure != nil {
		checks = []check{checkTables, checkSnapshot}
	}
	verdict := queue.Verdict{State: e.activity()}
	// The jobs that a handler has turned away are not due again until its rest is over.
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

// inGrace reports whether trouble that began at since may still pass by itself.
func (e Evidence) inGrace(since time.Time) bool { return e.Now.Sub(since) < e.StallAfter }

// explain returns what the catalog says on a topic, ready to follow a sentence.
func (e Evidence) explain(topic doctor.Topic) string {
	if e.Catalog == nil || e.Catalog.Explain(topic) == "" {
		return ""
	}
	return " " + e.Catalog.Explain(topic)
}

// cure returns the SQL that mends a topic, or else the advice.
func (e Evidence) cure(topic doctor.Topic, advice string) string {
	if e.Catalog == nil || e.Catalog.Cure(topic) == "" {
		return advice
	}
	return "Run as the table's owner:\n" + e.Catalog.Cure(topic)
}

func (e Evidence) policyCure() string {
	return e.cure(doctor.Policies, "Give role "+e.Snapshot.Role+" a policy that shows it every job: `canaryq doctor --sql` prints one.")
}

// count words a number of things that was counted up to limit.
func count(n, limit int, thing string) string {
	switch {
	case n == 1:
		return "1 " + thing
	case n >= limit:
		return "at least " + strconv.Itoa(n) + " " + thing + "s"
	default:
		return strconv.Itoa(n) + " " + thing + "s"
	}
}
