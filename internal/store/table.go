package store

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/jobs"
)

// A Table is where one queue's jobs live: canaryq.jobs, or an adopted table.
// Everything runs with the worker's own rights.
type Table interface {
	// Claim leases due jobs and charges each an attempt: the caller starts them, or gives them back.
	Claim(ctx context.Context, request ClaimRequest) ([]Claimed, error)
	// Load reads the payloads that a claim left behind, with what comes with them. One of more than most
	// bytes is only measured, and a job that is gone comes back with no size.
	Load(ctx context.Context, claimed []Claimed, most int) ([]Claimed, error)
	// SetCrashes stores a running job's count of crashes. It reports false if the lease is lost.
	SetCrashes(ctx context.Context, lease Lease, crashes int) (bool, error)
	// Renew extends the leases that are a third used, and says what became of each.
	Renew(ctx context.Context, leases []Lease, length time.Duration) ([]Renewal, error)
	// Statuses says what became of leases, changing nothing.
	Statuses(ctx context.Context, leases []Lease) ([]Renewal, error)
	// SaveCheckpoint reports false if the lease is lost.
	SaveCheckpoint(ctx context.Context, job Claimed, checkpoint json.RawMessage) (bool, error)
	// Journal keeps an attempt's steps. Its writes renew a lease of this length, unless that is zero.
	Journal(holder jobctx.Holder, lease time.Duration) jobctx.Journal
	// SaveProgress stores a report for each lease, and waits for no row.
	SaveProgress(ctx context.Context, leases []Lease, reports []json.RawMessage) error
	// LetsHandlersFinish reports whether canaryq.finish knows the table's jobs.
	LetsHandlersFinish() bool
	// Finish records outcomes, and says for each whether it was recorded.
	Finish(ctx context.Context, outcomes []Outcome) []WriteResult
	// Promote makes the jobs claimable whose run time has come, whose parents are done, or whose wait is over.
	Promote(ctx context.Context) error
	// Expired lists the leases that nobody has renewed.
	Expired(ctx context.Context) ([]Expired, error)
	// Callbacks works the leases of the jobs that finish later.
	Callbacks() Callbacks
	// Pruner begins a pass over what has outlived its retention.
	Pruner(keep Retention) *Pruner
}

// A ClaimRequest says what a worker has room for.
type ClaimRequest struct {
	Limit  int
	Lease  time.Duration
	Kinds  KindFilter
	Worker string
	// Inline is the most bytes of payload that come with each job, or zero for no limit.
	Inline int
	// Continues says that no job is known to have arrived since the last claim,
	// so the search may go on from where that one ended.
	Continues bool
	// Passing says that jobs of other kinds wait near the front, so the search should skip them by kind.
	Passing bool
	// Brief says that the last jobs gave their slots back at once.
	Brief bool
	// Outlook, if set, is filled in.
	Outlook *Outlook
}

// An Outlook is what a claim found out about the jobs that it left.
type Outlook struct {
	// More says that another claim may get jobs at once, though this one came back short.
	More bool
	// Limited says that the queue has limits, so that the end of a job may make room for another.
	Limited bool
	// PassedOver says that a job whose turn had come could not be taken.
	PassedOver bool
	// MayWait says that the jobs came in their order and that no rate counts them, so they need not start at once.
	MayWait bool
	// NextStart, unless zero, is how long until a rate allows another job.
	NextStart time.Duration
}

// A KindFilter admits only its kinds, or all but them. The zero value admits all.
type KindFilter struct {
	Only  bool
	Kinds []string
}

// Admits reports whether the filter lets a kind through.
func (f KindFilter) Admits(kind string) bool { return slices.Contains(f.Kinds, kind) == f.Only }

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
	Setbacks    Setbacks
	First       bool // No handler has had it yet.
	// Unloaded says that the payload is left for [Table.Load], which sets its Size.
	Unloaded bool
	Size     int
}

// A RowHint says where a claim left a row. Passed back, it can spare an index search.
type RowHint = pgtype.TID

// Lease reads no other field, as those may be changing.
func (c *Claimed) Lease() Lease { return Lease{ID: c.Job.ID, Token: c.Token} }

// Expired is a lease that nobody renewed.
type Expired struct {
	Lease
	Attempt     int
	MaxAttempts int
	Setbacks    Setbacks
	Kind        string
	StartedAt   time.Time
}

// An Ending is how an attempt ended.
type Ending int

// The endings.
const (
	Done      Ending = iota
	Retry            // Failed, and runs again after the delay.
	Dead             // Failed for good.
	Released         // Runs again after the delay, and the attempt is given back.
	Later            // Stays running for the delay, unless its callback is sent an outcome.
	Suspended        // Is released, and runs again when one of its waits is over.
)

// These are for templates.

func (e Ending) IsDone() bool      { return e == Done }
func (e Ending) IsDead() bool      { return e == Dead }
func (e Ending) IsReleased() bool  { return e == Released || e == Suspended }
func (e Ending) IsSuspended() bool { return e == Suspended }

// An Outcome is what to record of an attempt.
type Outcome struct {
	Lease
	Ending Ending
	Delay  time.Duration
	Error  string
	Row    RowHint
	// Why says how the delivery ended, in a word. It is empty for a success, and for a job that was not delivered.
	Why string
	// Setbacks replace the job's stored ones.
	Setbacks Setbacks
	// NeverBegan says that no handler has had a released job yet, so it can still expire.
	NeverBegan bool
	Result     jobctx.Result // Of a job that is done.
	// Rescue says that the lease was found expired. If it has been renewed
	// since, nothing is written, and the result is [Held] with no failure.
	Rescue bool
	// ByCallback says that a callback was sent this success. If it was sent a failure or a snooze first, the result is the same.
	ByCallback bool
}

// IsPlainSuccess reports a success with no result.
func (o Outcome) IsPlainSuccess() bool {
	return o.Ending == Done && o.Result.JSON == nil && o.Result.Note == ""
}

// InPlace is the delay that leaves a job its place in line.
const InPlace = -time.Second

// A LeaseStatus is what became of a lease.
type LeaseStatus int

// The statuses.
const (
	Held      LeaseStatus = iota // The lease is still the caller's.
	Recorded                     // The outcome was written.
	Lost                         // The lease is someone else's now, or nobody's.
	Cancelled                    // The job was cancelled, deleted or requeued, and that write wins.
	Hidden                       // The row is there, and the worker no longer sees it.
	Resting                      // The attempt was suspended through its callback.
)

// A Renewal is the result of renewing a lease.
type Renewal struct {
	Status    LeaseStatus
	Remaining time.Duration
	// Attempt is lower than it was at the claim if the job has saved a step since. It is zero where a column counts down.
	Attempt int
}

// A WriteResult is the result of recording an outcome. With a Failure, the outcome
// is still to be recorded.
type WriteResult struct {
	Status  LeaseStatus
	Failure *health.Failure
	// Alone says that the failure is this row's, and no reason to hold back others.
	Alone bool
	// Awaited says that other jobs may have been waiting for this outcome, so [Table.Promote] has work.
	Awaited bool
	// Note says why the outcome was recorded without its result.
	Note string
}

// NewToken returns a lease token. It need only differ from the job's last one.
func NewToken() int64 { return rand.Int64() | 1 }

// LifeName is a stored life as a job's Life.
func LifeName(life int64) string { return strconv.FormatInt(life, 36) }

// UpkeepBatch bounds the rows that one statement of upkeep changes.
const UpkeepBatch = 5000
