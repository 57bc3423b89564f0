package health

import (
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// Evidence is everything that one verdict rests on.
type Evidence struct {
	Snapshot
	History
	Thresholds

	Now time.Time
	// Strict asks whether the next job will be seen too, as `canaryq check` does.
	Strict bool

	Paused, Stopped bool
	Pause           Order
	Watch           bool // Another program works the table.

	// Catalog is read only when something is in doubt or has changed.
	Catalog *doctor.Report
	// Expected is the identity that is remembered for the table; zero if none.
	Expected queue.Identity
	// HiddenTables are canaryq's other tables on which policies bind the role.
	HiddenTables []string
	Obstacle     Obstacle // In the way of the [Evidence.Leftovers].
	Blockers     []Blocker
	Successes    []Success // Read only while some attempts fail or take long.

	Work Work
	Pace queue.Pace
	// Handles reports whether this worker can run a job, and AnyHandles whether a live one can.
	Handles, AnyHandles func(Waiting) bool
	// SchedulesUnkept says that some are overdue, and that this worker does not make their jobs yet, or any more.
	SchedulesUnkept bool
	// ScheduleProblem says what this worker's last try at a schedule ran into.
	ScheduleProblem func(name string) string
	// TemporalAwaySince is zero while Temporal answers.
	TemporalAwaySince time.Time
	// ListenerFailure is set while the direct URL does not work.
	ListenerFailure *Failure

	Worker   string
	Workers  []string     // The live ones.
	Peers    []queue.Pace // Of the others that have reported one, if it matters.
	Troubles []Trouble
	Incident queue.Verdict // The present trouble of the open one.

	succeededElsewhere map[string]time.Time // From this worker's row of Troubles.
}

// Thresholds are the settings that say when something is trouble.
type Thresholds struct {
	// StallAfter is the grace period: how long trouble that may pass by itself goes unreported.
	StallAfter time.Duration
	// FailingAfter replaces StallAfter for the failures of single kinds.
	FailingAfter map[string]time.Duration
	// Each of these turns its check off if it is zero.
	MaxWait, MaxPause, ExpectJobEvery time.Duration
}

// History is the evidence that each check takes over from the last, and brings up to date. The zero value is ready.
type History struct {
	// Failure is set when the snapshot itself failed. Then it has only a Role, a Table and the last known Identity.
	Failure *Failure
	// FlowFailure is set when the schedules, or the history of the queue's jobs, could not be read.
	FlowFailure *Failure

	Waits   Sightings[Waiting]
	Odd     Sightings[OddRow]
	Overdue Sightings[Overdue] // A schedule that makes up for an outage is behind too, but its time moves on.

	Schedules []ScheduleJobs

	Depth       Depth
	Hold        Hold
	LastArrival LastArrival

	line       line
	throughput throughput
	watching   watching
}

// Held reports whether an order keeps the queue's jobs from running.
func (e Evidence) Held() bool { return e.Paused || e.Stopped }

// inGrace reports whether trouble that began at since may still pass by itself.
func (e Evidence) inGrace(since time.Time) bool { return e.Now.Sub(since) < e.StallAfter }
