package engine

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

const (
	// While jobs run, and for a moment after, the engine also polls: behind a
	// pooler no NOTIFY arrives, and most adopted tables send none.
	busyPoll    = 100 * time.Millisecond
	slowestPoll = 2 * time.Second
	linger      = 300 * time.Millisecond
	// An idle engine is woken by a NOTIFY or by the monitor.
	untilWoken      = time.Hour
	retryClaimAfter = time.Second
)

// claimJobs fills free slots straight from the table, until the engine stops.
func (e *Engine) claimJobs(ctx context.Context) {
	var lastBusy time.Time
	for searched := (<-chan struct{})(nil); ctx.Err() == nil; {
		arrived := e.Arrived.Next()
		slots := e.slots()
		table, admitted := e.Source.Table()
		if slots.busy {
			lastBusy = time.Now()
		}
		switch {
		case !admitted || e.Source.Held():
			wait.For(ctx, arrived, untilWoken)
			continue
		case slots.free <= 0:
			wait.For(ctx, e.roomMade, untilWoken)
			continue
		}

		continues := searched != nil && !wait.Fired(searched)
		searched = arrived
		began := time.Now()
		started, err := e.fill(ctx, table, slots.free, continues)
		switch {
		case started == slots.free:
			lastBusy = time.Now()
		case err != nil:
			wait.Sleep(ctx, retryClaimAfter)
		case started > 0 || time.Since(lastBusy) < linger:
			if started > 0 {
				lastBusy = time.Now()
			}
			// A slow search that finds little, as with no index, is not repeated at once.
			wait.For(ctx, arrived, min(max(busyPoll, 4*time.Since(began)), slowestPoll))
		default:
			wait.For(ctx, arrived, untilWoken)
		}
	}
}

type slots struct {
	free int
	busy bool
}

func (e *Engine) slots() slots {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A slot is free as soon as its handler returns, but no more than a second
	// set of outcomes may wait to be written: a crash would run them all again.
	// Those that their own rows refuse do not count, or a few would hold up the rest.
	free := min(e.Concurrency-e.running, 2*e.Concurrency-len(e.held)+min(e.work.Unwritten, mostSetAside))
	if e.halted {
		free = 0
	}
	return slots{free: free, busy: len(e.held) > 0}
}

// fill claims up to free jobs and starts them: one for a route that is down
// and due a probe, and the rest for the routes that are up.
func (e *Engine) fill(ctx context.Context, table store.Table, free int, continues bool) (int, error) {
	e.mu.Lock()
	probed, probe := e.outages.dueForProbe()
	up := e.Routes.filter(e.outages.up)
	e.mu.Unlock()

	request := store.ClaimRequest{Lease: e.Lease, Worker: e.Worker}
	var started int
	if probe {
		request.Limit, request.Kinds = 1, e.Routes.filter(func(key string) bool { return key == probed })
		var err error
		if started, err = e.claim(ctx, table, request, true); err != nil {
			return 0, err
		}
	}
	if started == free || up.Only && len(up.Kinds) == 0 {
		return started, nil
	}
	request.Limit, request.Kinds, request.Continues = free-started, up, continues && !probe
	more, err := e.claim(ctx, table, request, false)
	return started + more, err
}

func (e *Engine) claim(ctx context.Context, table store.Table, request store.ClaimRequest, probe bool) (int, error) {
	began := time.Now()
	// Once sent, a claim may commit, so its answer is always waited for.
	claimed, err := table.Claim(context.WithoutCancel(ctx), request)

	attempts, now := make([]*attempt, len(claimed)), time.Now()
	for i, job := range claimed {
		attempts[i] = e.newAttempt(table, job, began, now)
	}
	e.mu.Lock()
	e.lastClaim = began
	if err != nil {
		e.work.ClaimFailure = store.Classify(err).Following(e.work.ClaimFailure, began)
	} else {
		e.work.ClaimFailure = nil
		if len(claimed) < request.Limit && !probe {
			e.work.ShortClaim = began
		}
	}
	for _, a := range attempts {
		e.held[a.Lease()] = a
		if out := e.outages[a.route]; probe && out != nil {
			out.probing = true
		}
	}
	e.running, e.starting = e.running+len(attempts), true
	e.tally.Started += len(attempts)
	e.mu.Unlock()

	startAll(attempts, e.run)
	if len(attempts) > 0 {
		e.Progressed.Notify()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.starting = false; len(e.outcomes) > 0 {
		wake(e.outcomesAdded)
	}
	return len(attempts), err
}
