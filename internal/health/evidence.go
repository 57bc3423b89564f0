package health

import (
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// Evidence is everything that one verdict rests on.
type Evidence struct {
	Now time.Time
	// StallAfter is the grace period: how long trouble that may pass by itself goes unreported.
	StallAfter time.Duration
	// FailingAfter replaces StallAfter for the failures of single kinds.
	FailingAfter map[string]time.Duration
	// Each of these is a setting, and turns its check off if it is zero.
	MaxWait, MaxPause, ExpectJobEvery time.Duration
	// Strict asks whether the next job will be seen too, as `canaryq check` does.
	Strict bool

	Paused  bool
	Stopped bool
	Watch   bool // Another program works the table.

	Snapshot Snapshot
	// Failure is set when the snapshot itself failed. Then it has only a Role, a Table and the last known Identity.
	Failure *Failure
	// Catalog is read only when something is in doubt or has changed.
	Catalog *doctor.Report
	Work    Work
	// TemporalAwaySince is zero while Temporal answers.
	TemporalAwaySince time.Time

	// Expected is the identity that is remembered for the table; zero if none.
	Expected queue.Identity
	// HiddenTables are canaryq's other tables on which policies bind the role.
	HiddenTables []string
	// FlowFailure is set when the schedules, or the history of the queue's jobs, could not be read.
	FlowFailure *Failure
	Blockers    []Blocker

	Leftovers Leftovers
	Unhandled Unhandled
	Odd       OddRows
	Neglect   Neglect
	Line      Line
	Pace      queue.Pace
	Hold      Hold
	Depth     Depth
	Pause     Order
	Successes []Success // Read only while some attempts fail or take long.
	// PeersBlocked says that each other worker, if there is any, is full and has finished nothing lately.
	PeersBlocked bool

	Missed Missed
	// SchedulesUnkept says that some are overdue, and that this worker does not make their jobs yet, or any more.
	SchedulesUnkept bool
	LastArrival     LastArrival

	Worker   string
	Workers  []string // The live ones.
	Troubles []Trouble
	Incident queue.Verdict // The present trouble of the open one.

	succeededElsewhere map[string]time.Time // From this worker's row of Troubles.
}

// held reports whether an order keeps the queue's jobs from running.
func (e Evidence) held() bool { return e.Paused || e.Stopped }

// inGrace reports whether trouble that began at since may still pass by itself.
func (e Evidence) inGrace(since time.Time) bool { return e.Now.Sub(since) < e.StallAfter }
