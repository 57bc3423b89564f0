package engine

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/breaker"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
)

// cancelGrace is how long a cancelled handler has to return before its slot is taken back.
const cancelGrace = 3 * time.Second

// An attempt is one run of a job, from its claim until its outcome is recorded.
type attempt struct {
	store.Claimed
	table       store.Table
	route       *route
	engine      *Engine
	size        int // Of its payload, checkpoint and parents' results, or zero while that is unknown.
	ctx         jobContext
	output      jobctx.Output
	finishes    atomic.Bool // The handler has made the job done in a transaction of its own, which may not commit.
	begun       atomic.Bool // Its work has begun, even if it ends as a refusal.
	cutOff      atomic.Bool // Its last checkpoint did not reach the database.
	hasCallback atomic.Bool // Its handler was given its callback's URL, through which it may save steps or be suspended.
	run         atomic.Pointer[jobctx.Run]
	steps       map[string]json.RawMessage // Those that were saved before, until it has ended.
	outcome     *store.Outcome             // Nil for a plain success, as most are: a worker holds thousands.
	ticket      *ticket                    // Nil if it runs directly.
	probe       bool                       // It is let through to a route whose breaker has tripped.
	prefetched  bool                       // It was claimed with no slot kept for it.
	seats       int64                      // Of [allSeats].
	unreadable  error                      // Why its payload cannot be loaded, which fails it in place of its handler.
	// settled, if set, is called once its outcome has been written, or found not to be needed.
	settled func(context.Context, store.LeaseStatus)

	// Guarded by the mutex of leases. It is zero for the attempt of another worker that is being rescued.
	leaseEnds time.Time

	// Guarded by the runner's mutex.
	began     time.Time // Zero while it waits for a slot, for memory or for the loop.
	number    int64     // Its start in Unix nanoseconds, made unique.
	abandonAt time.Time // When its slot is taken back, should the handler not return.
	batch     *batch    // Set when it begins, if it shares a call.
	fetched   bool      // It came to its batch through the loop.
	unwanted  bool      // It was interrupted before it began.
	ended     bool
}

// try names a batch by its leader, so that the breaker counts it as the one request that it was.
func (a *attempt) try() breaker.Try {
	return breaker.Try{
		JobID: a.leader().Job.ID, Began: a.began, Number: a.number, IsLast: a.Job.Attempt >= a.Job.MaxAttempts,
		FirstRefused: a.Setbacks.FirstRefused, Refusals: a.Setbacks.Refusals, IsSuspect: a.Setbacks.Suspect,
	}
}

func (a *attempt) isRunning() bool { return !a.began.IsZero() && !a.ended }

func (a *attempt) isHung(now time.Time) bool {
	if a.batch != nil {
		return a.isRunning() && now.After(a.batch.abandonAt)
	}
	return a.isRunning() && now.After(a.abandonAt)
}

// dropInput lets what only the handler needs become garbage.
func (a *attempt) dropInput() {
	a.Job.Payload, a.Job.Checkpoint, a.Job.After, a.Job.Steps = nil, nil, nil, nil
}

func (a *attempt) interrupt(cause error) {
	if a.began.IsZero() {
		a.unwanted = true
	}
	if !a.isRunning() || a.ctx.Err() != nil {
		return
	}
	a.ctx.interrupt(cause)
	if a.batch != nil {
		a.batch.interrupt(cause)
	}
	a.abandonAt = withinGrace(a.abandonAt)
}

// withinGrace brings a deadline forward, so that it is at most cancelGrace from now.
func withinGrace(deadline time.Time) time.Time {
	if soon := time.Now().Add(cancelGrace); soon.Before(deadline) {
		return soon
	}
	return deadline
}

func (a *attempt) toWrite() store.Outcome {
	if a.outcome == nil {
		return store.Outcome{Lease: a.Lease(), Ending: store.Done, Row: a.Row}
	}
	return *a.outcome
}

// toRecord puts a decision in the store's terms. A cancelled job is written as
// released, which the store refuses because it is no longer running.
func toRecord(lease store.Lease, decision rules.Decision) store.Outcome {
	outcome := store.Outcome{Lease: lease, Ending: store.Released, Delay: decision.Delay, Error: decision.Error, Why: string(decision.Outcome)}
	switch decision.Outcome {
	case rules.Retry:
		outcome.Ending, outcome.Why = store.Retry, "failed"
	case rules.Dead:
		outcome.Ending, outcome.Why = store.Dead, "failed"
	case rules.Suspended:
		outcome.Ending, outcome.Delay = store.Suspended, store.InPlace
	}
	return outcome
}

// byTable is for the moments after a mapping has changed under running jobs.
func byTable(attempts []*attempt) map[store.Table][]*attempt {
	tables := map[store.Table][]*attempt{}
	for _, a := range attempts {
		tables[a.table] = append(tables[a.table], a)
	}
	return tables
}
