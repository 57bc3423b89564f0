package health

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// An Obstacle is what an attempt to lock some jobs ran into.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	Locked
	Filtered // The rows can be read, but not for update.
)

// Leftovers returns the jobs that were already waiting when a claim with room for them came
// back short. Once claims have done so for a whole grace period, it returns those jobs only.
func (e Evidence) Leftovers() (ids []string, since time.Time, overdue bool) {
	passed := e.Waits.where(e.Handles).by(e.Work.ShortClaim)
	old := passed.by(e.Work.ShortClaim.Add(-max(e.StallAfter, time.Second)))
	if len(old) > 0 {
		passed = old
	}
	return passed.names(func(job Waiting) string { return job.ID }), passed.first(), len(old) > 0
}

const discardedUpdateFix = "Change or drop the trigger or rule that discards the update; `canaryq doctor` lists them."

func checkLeftovers(e Evidence) finding {
	ids, since, overdue := e.Leftovers()
	cause, why, fix := queue.Unclaimable, "its update has no effect."+e.explain(doctor.Triggers), discardedUpdateFix
	if e.Obstacle == Locked {
		cause, why, fix = queue.RowsLocked, "another transaction holds the rows."+blockersSummary(e.Blockers), blockersFix(e.Blockers)
	}
	jobs := count(len(ids), HeadLength, "due job")
	found := e.stall(since, cause, fmt.Sprintf("Role %s cannot claim %s in %s: %s", e.Role, jobs, e.Table, why), fix)
	found.InGrace = found.InGrace || !overdue
	found.common, found.subjects = true, ids
	return found.ofWork()
}

func checkUnhandled(e Evidence) finding {
	jobs := e.Waits.where(func(job Waiting) bool { return !e.AnyHandles(job) })
	kinds := jobs.names(func(job Waiting) string { return job.Kind })
	return e.stall(jobs.first(), queue.NoHandler,
		fmt.Sprintf("Jobs wait in %s, and no live worker handles their kind: %s.", e.Table, quoteSome(kinds)),
		"Start a worker that handles the kind, or cancel the jobs.")
}
