package store

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/jobs"
)

// A Table is where one queue's jobs live: canaryq.jobs, or an adopted table.
// Everything runs with the worker's own rights.
type Table interface {
	// Claim leases due jobs and charges each an attempt: the caller starts them at once.
	Claim(ctx context.Context, request ClaimRequest) ([]Claimed, error)
	// Renew extends the leases that are a third used, and says what became of each.
	Renew(ctx context.Context, leases []Lease, length time.Duration) ([]Hold, error)
	// Finish records outcomes, and says for each whether it was recorded.
	Finish(ctx context.Context, outcomes []Outcome) []Receipt
	// Sweep makes scheduled jobs claimable, and returns the leases that have expired.
	Sweep(ctx context.Context) ([]Expired, error)
	// Peek lists the next jobs without touching them, and says if any is running.
	Peek(ctx context.Context) (next []sight.Waiting, running bool, err error)
	// Eyes gathers the evidence of sight.
	Eyes() Eyes
}

// A ClaimRequest says what a worker has room for.
type ClaimRequest struct {
	Limit  int
	Lease  time.Duration
	Kinds  KindFilter
	Worker string
	// Continues says that no job is known to have arrived since the last claim,
	// so the search may go on from where that one ended.
	Continues bool
}

// A KindFilter admits only its kinds, or all but them. The zero value admits all.
type KindFilter struct {
	Only  bool
	Kinds []string
}

func (f KindFilter) sql(kind string) string {
	if !f.Only && len(f.Kinds) == 0 {
		return "true"
	}
	return "(" + kind + " = ANY (@kinds::text[])) = @only::boolean"
}

// A Lease is the right to run a job. Every write names the token, so a worker
// that has lost its lease can record nothing.
type Lease struct {
	ID    string
	Token int64
}

// Claimed is a leased job. A zero MaxAttempts or Timeout is for the worker to fill in.
type Claimed struct {
	Job         jobs.Job
	Token       int64
	Timeout     time.Duration
	TraceParent string
	Row         RowHint
}

// A RowHint says where a claim left a row. Passed back, it can spare an index search.
type RowHint string

// Lease returns the job's lease.
func (c Claimed) Lease() Lease { return Lease{ID: c.Job.ID, Token: c.Token} }

// Expired is a lease that nobody renewed.
type Expired struct {
	Lease
	Attempt     int
	MaxAttempts int
}

// An Ending is how an attempt ended.
type Ending int

// The endings.
const (
	Done     Ending = iota
	Retry           // Failed, and runs again after the delay.
	Dead            // Failed for good.
	Released        // Runs again after the delay, and the attempt is given back.
)

// An Outcome is what to record of an attempt.
type Outcome struct {
	Lease
	Ending Ending
	Delay  time.Duration
	Error  string
	Row    RowHint
}

// A Fate is what became of a lease.
type Fate int

// The fates.
const (
	Held      Fate = iota // The lease is still the caller's.
	Recorded              // The outcome was written.
	Lost                  // The lease is someone else's now, or nobody's.
	Cancelled             // The job was cancelled, deleted or requeued, and that write wins.
	Hidden                // The row is there, and the worker no longer sees it.
)

// A Hold is the result of renewing a lease.
type Hold struct {
	Fate      Fate
	Remaining time.Duration
}

// A Receipt is the result of recording an outcome. With a Failure, the outcome
// is still to be recorded.
type Receipt struct {
	Fate    Fate
	Failure *sight.Failure
	// Alone says that the failure is this row's, and no reason to hold back others.
	Alone bool
}

// notPausedSQL gates claims, so that a pause holds for every worker at once.
const notPausedSQL = `NOT EXISTS (SELECT FROM canaryq.pauses cq_pause WHERE cq_pause.queue = @queue)`
