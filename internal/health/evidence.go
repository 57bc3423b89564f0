package health

import (
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/queue"
)

// Evidence is everything that one verdict rests on.
type Evidence struct {
	Now        time.Time
	StallAfter time.Duration
	// FailingAfter replaces StallAfter for the failures of single kinds.
	FailingAfter map[string]time.Duration
	// Each of these is a setting, and turns its check off if it is zero.
	MaxWait, MaxPause, ExpectJobEvery time.Duration
	// Strict asks whether the next job will be seen too, as a deploy step does.
	Strict bool

	Paused  bool
	Pause   Order
	Stopped bool
	Watch   bool // Another program works the table.

	Snapshot Snapshot
	// Failure is set when the snapshot itself failed. Only its Role and Table hold.
	Failure *Failure
	// Expected is the identity that the workflow remembers; zero if none.
	Expected queue.Identity
	// Catalog is read only when something is in doubt or has changed.
	Catalog *doctor.Report

	Leftovers Leftovers
	Hold      Hold
	Unhandled Unhandled
	Odd       OddRows
	Work      Work
	Blockers  []Blocker
	Neglect   Neglect // In a watched table.

	// HiddenTables are canaryq's other tables on which policies bind the role.
	HiddenTables []string
	Line         Line
	Pace         queue.Pace
	Depth        Depth
	Successes    []Success // Read only while some attempts fail or take long.
	// PeersStand says that each other worker, if there is any, is full and has ended nothing lately.
	PeersStand  bool
	Missed      Missed
	LastArrival time.Time
	// FlowFailure is set when some of those could not be read.
	FlowFailure *Failure
}

// A Snapshot is one consistent view of a job table, taken with the worker's rights.
type Snapshot struct {
	Role     string
	Table    string
	Identity queue.Identity
	ReadOnly bool
	Writable bool // The role may update the columns it has to.
	Guarded  bool // A policy or a view stands between the role and the rows.
	// Rules changes whenever the table's policies, or their hold on the role, do.
	Rules string
	// Shape changes when a view is redefined or a partition comes or goes.
	Shape string

	Seen    int  // Rows of the kind that the census counts.
	SeesAny bool // Of the queue's rows, finished ones included.
	Census  Census
	Canary  Canary
	Watched Watched

	Counts    queue.Counts
	OldestDue time.Time
	Head      []Waiting // The next jobs to be claimed.
	Refused   Refused
	// Limited says that the queue has due jobs and limits. The jobs that those hold are not in Head.
	Limited bool

	HasExpiredLeases bool
	HasDueScheduled  bool // A job's run time has come, and it is not claimable yet.
	// NextDue is how long until the next run time, if that is within [DueSoon].
	NextDue time.Duration
}

// DueSoon is a little longer than the time between two snapshots.
const DueSoon = 1200 * time.Millisecond

// A Census is what the table's owner sees in the same snapshot as the worker.
type Census struct {
	Taken  bool
	Jobs   int
	Canary bool
	AnyRow bool // Asked only when the worker sees none.
}

// Canary is what became of reading the canary.
type Canary struct {
	Name        string // Empty if the queue has none.
	Seen        bool
	Unlockable  bool // Seen, but hidden from a statement that would update it.
	TableName   string
	TableUnseen bool
}

// Waiting is a due job that nobody holds.
type Waiting struct {
	ID   string
	Kind string
	Turn string // Differs each time that the job comes round again.
}

// A Failure is a statement that did not go through.
type Failure struct {
	Cause queue.Cause
	// Detail names objects and never values, as it is sent in alerts.
	Detail string
	Since  time.Time
}

// Following dates a failure: from the last one if there was one, else from now.
func (f Failure) Following(last *Failure, now time.Time) *Failure {
	f.Since = now.UTC()
	if last != nil {
		f.Since = last.Since
	}
	return &f
}

// A Blocker is a transaction that holds locks in the table.
type Blocker struct {
	Name   string
	EndSQL string
}

// Leftovers are due jobs that a claim with room for them passed over.
type Leftovers struct {
	IDs      []string
	Since    time.Time
	Overdue  bool
	Obstacle Obstacle
}

// An Obstacle is what an attempt to lock the leftovers ran into.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	Locked
	Filtered // The rows can be read, but not for update.
)

// Unhandled are due jobs of kinds that no live worker handles.
type Unhandled struct {
	Kinds []string
	Since time.Time
}

// OddRows are rows that no claim will ever take, and that have not finished.
type OddRows struct {
	Unknown  int
	Statuses []string // The unknown ones.
	Orphans  int
	Since    time.Time
}

// Work is what the worker's own claims, writes and handlers ran into.
type Work struct {
	// LimitedAt is when a claim under limits last left slots free. What was due then was held, and not in line.
	LimitedAt time.Time
	// Claiming is false while the worker starts or stops, or an order is on its way.
	Claiming  bool
	LastClaim time.Time // When the last one ended, however it did.

	Slots   int
	Running []Run
	Longest map[string]time.Duration // The slowest recent success of each kind that is running.
	Ended   int                      // Attempts so far.
	// LastTimedOut says that the last attempt to end did so by its timeout.
	LastTimedOut bool
	Streaks      []Streak
	Unpolled     Unpolled

	// ShortClaim is when the last claim began that got fewer jobs than it had room for.
	ShortClaim       time.Time
	ClaimFailure     *Failure
	UpkeepFailure    *Failure // Of rescuing expired leases, or of promoting scheduled jobs.
	RenewFailure     *Failure
	WriteFailure     *Failure
	Unwritten        int      // Outcomes that wait to be recorded.
	UnwrittenIDs     []string // Their jobs.
	WritesAreAlone   bool     // Each fault is one job's own, so claims go on.
	HandlerDownSince time.Time
	HandlerHungSince time.Time // Since when one job after another has timed out.
	Holds            Holds
}
