package engine

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

const (
	// While jobs run, and for a moment after, the claimer also polls: behind a
	// pooler no NOTIFY arrives, and most adopted tables send none.
	busyPoll    = 100 * time.Millisecond
	slowestPoll = 2 * time.Second
	linger      = 300 * time.Millisecond
	// An idle claimer is woken by a NOTIFY or by the monitor.
	untilWoken      = time.Hour
	retryClaimAfter = time.Second
	slowSearch      = 50 * time.Millisecond
)

// A claimer fills free slots from the table, on one goroutine.
type claimer struct {
	*Engine
	claiming, awaitsMemory atomic.Bool
	unseatedAt             atomic.Int64 // When a job last found no seat, in Unix nanoseconds.

	// Only its goroutine uses these.
	round       round
	searched    <-chan struct{} // Fires if jobs have arrived since the last round began.
	busyAt      time.Time       // When it last held a job.
	leftSince   time.Time       // Since when it has left jobs for a Fetch.
	payloadSize int             // That of recent payloads, if they were too large to come with a claim.
	batchLimit  int             // The most jobs that a claim can take in time.

	mu                               sync.Mutex
	head                             []health.Waiting // The front of the line, as the monitor last saw it.
	lastClaim, shortClaim, limitedAt time.Time        // As in [health.Work].
	claimFailure                     *health.Failure
	startFailure                     *health.Failure // Why claimed jobs had to be given back.
	startFailedAt                    time.Time
}

func (c *claimer) run(ctx context.Context) {
	c.claiming.Store(true)
	defer c.claiming.Store(false)
	for ctx.Err() == nil {
		c.step(ctx)
	}
}

// step makes a round of claims if it may, and then waits until another is worth making.
func (c *claimer) step(ctx context.Context) {
	arrived, recorded := c.Arrived.Next(), c.recorder.recorded.Next()
	forLoop, fetching := c.loop.state()
	free := c.runner.wanted(!forLoop)
	table, admitted := c.Source.Table()
	began := time.Now()
	if c.leases.count() > 0 {
		c.busyAt = began
	}
	c.leftSince = cmp.Or(c.leftSince, began)
	waited := began.Sub(c.leftSince)
	fetchWait := c.loop.fetchWait(c.round)
	switch {
	case !admitted || c.Source.Held():
		c.leftSince = time.Time{}
		wait.For(ctx, arrived, untilWoken)
		return
	case free <= 0:
		c.leftSince = time.Time{}
		wait.For(ctx, c.runner.roomMade, untilWoken)
		return
	case forLoop && !fetching && waited < fetchWait:
		wait.For(ctx, arrived, fetchWait-waited)
		return
	}

	c.round = round{number: c.round.number + 1, table: table, free: free, nextTry: untilWoken}
	c.round.continues = c.searched != nil && !wait.Fired(c.searched)
	c.searched = arrived
	r := &c.round
	if fetching {
		r.free = min(free, largestFetch)
		patience, end := context.WithCancel(ctx)
		time.AfterFunc(loopPatience-waited, end)
		r.patience = patience
	}
	err := c.fill(ctx)
	if r.claimed > 0 {
		c.busyAt = time.Now()
	}
	left := r.full && r.claimed != free // Those jobs have had their wait.
	if fetching || !left {
		c.leftSince = time.Time{}
	}
	switch {
	case err != nil:
		wait.Sleep(ctx, retryClaimAfter)
	case r.blocked != nil:
		wait.For(ctx, r.blocked, untilWoken)
	case !r.full:
		// A poll would take the jobs that are meant for a Fetch elsewhere, before they have had their wait.
		mayPoll := !forLoop || fetching && r.claimed == 0
		if !r.limited { // Only under a limit does a recorded outcome make room for a job that was left.
			recorded = nil
		}
		select {
		case <-ctx.Done():
		case <-arrived:
		case <-recorded:
		case <-time.After(c.pause(time.Since(began), mayPoll)):
		}
	}
}

// pause is how long to wait for news after a round that left slots free.
func (c *claimer) pause(searchTook time.Duration, mayPoll bool) time.Duration {
	pause := c.round.nextTry
	if c.round.limited && searchTook > slowSearch { // Among thousands of held groups, some rate's time has always come.
		pause = max(pause, min(2*searchTook, slowestPoll))
	}
	if mayPoll && time.Since(c.busyAt) < linger { // A slow search that finds little, as with no index, is not repeated at once.
		pause = min(pause, max(busyPoll, 4*searchTook), slowestPoll)
	}
	return pause
}

// promote makes the jobs claimable whose run time has come, or whose parents are done.
func (c *claimer) promote(ctx context.Context, table store.Table) error {
	defer c.Arrived.Notify()
	return table.Promote(ctx)
}

func (c *claimer) noteHead(head []health.Waiting) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.head = head
	if len(head) > 0 {
		c.Arrived.Notify()
	}
}

func (c *claimer) report(work *health.Work) {
	_, admitted := c.Source.Table()
	work.Claiming = c.claiming.Load() && admitted && !c.Source.Held()
	work.Holds.MemoryFull = c.Shared.isFull() || c.awaitsMemory.Load()
	work.Holds.KeptApart = time.Since(time.Unix(0, c.unseatedAt.Load())) < 2*awaitSeatFor
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.lastClaim) > staleAfter {
		c.claimFailure, c.startFailure = nil, nil
	}
	work.ClaimFailure = cmp.Or(c.claimFailure, c.startFailure)
	work.LastClaim, work.ShortClaim, work.LimitedAt = c.lastClaim, c.shortClaim, c.limitedAt
}
