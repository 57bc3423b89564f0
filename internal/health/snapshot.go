package health

import (
	"time"

	"github.com/canaryq/canaryq/queue"
)

// HeadLength is how many of the next jobs a snapshot follows.
const HeadLength = 100

// A Snapshot is one consistent view of a job table, taken with the worker's rights.
type Snapshot struct {
	Role     string
	Table    string
	Identity queue.Identity
	ReadOnly bool
	Writable bool // The role may update the columns it has to.
	Guarded  bool // A policy or a view stands between the role and the rows.
	// Rules changes with the table's policies and their hold on the role, and with a watched library's policies and grants.
	Rules string
	// Shape changes when a view is redefined or a partition comes or goes.
	Shape string

	Seen    int  // The worker's own count of the rows that Census.Jobs counts.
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

// Canary is the result of reading the canary: a row that is always there, so that a worker which cannot see it is blind.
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
	Turn string // Changes each time that the job is due again, as after a retry.
}
