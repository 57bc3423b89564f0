package engine

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/broadcast"
	"github.com/canaryq/canaryq/internal/store"
)

const (
	// StreamLife bounds one stream, and with it one ProcessJob activity.
	StreamLife = 20 * time.Second
	// Temporal dispatches only some 7 activities a second to one workflow, so a
	// stream waits a little for more work before it ends.
	linger = 300 * time.Millisecond
	// A stream that got nothing waits longer, or jobs that cannot be claimed would spin the loop.
	lingerEmptyHanded = 2 * time.Second
	// Behind a pooler no NOTIFY arrives, and most adopted tables send none.
	streamPoll      = 100 * time.Millisecond
	retryClaimAfter = time.Second
)

// A Source yields the queue's table, and whether its jobs may be run.
type Source func() (store.Table, bool)

// Stream fills free slots straight from the table while work lasts, for up to
// [StreamLife]. Jobs that are still running when it returns go on running.
func (e *Engine) Stream(ctx context.Context, source Source) Tally {
	e.streaming.Lock()
	defer e.streaming.Unlock()
	ctx, cancel := context.WithTimeout(ctx, StreamLife)
	defer cancel()

	before := e.slots().tally
	quietSince, patience := time.Now(), lingerEmptyHanded
	pause := time.NewTimer(0)
	defer pause.Stop()
	var arrived <-chan struct{}
	for ctx.Err() == nil {
		slots := e.slots()
		if slots.stopping || !slots.busy && time.Since(quietSince) > patience {
			break
		}
		if slots.busy {
			quietSince = time.Now()
		}

		wait, wakeOn := streamPoll, (<-chan struct{})(e.roomMade)
		if table, ok := source(); ok && slots.free > 0 {
			continues := arrived != nil && !broadcast.Fired(arrived)
			arrived = e.Arrived.Next()
			began := time.Now()
			started, err := e.fill(ctx, table, slots.free, continues)
			if started > 0 {
				quietSince, patience = time.Now(), linger
			}
			switch {
			case started == slots.free:
				continue
			case err != nil:
				wait, wakeOn = retryClaimAfter, nil
			default: // A slow search that finds little, as with no index, is not repeated at once.
				wait, wakeOn = min(max(streamPoll, 4*time.Since(began)), lingerEmptyHanded), arrived
			}
		}
		pause.Reset(wait)
		select {
		case <-wakeOn:
		case <-pause.C:
		case <-ctx.Done():
		}
	}
	after := e.slots().tally
	return Tally{Started: after.Started - before.Started, Done: after.Done - before.Done, Failed: after.Failed - before.Failed}
}

type slots struct {
	free     int
	busy     bool
	stopping bool
	tally    Tally
}

func (e *Engine) slots() slots {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A slot is free as soon as its handler returns, but no more than a second
	// set of outcomes may wait to be written: a crash would run them all again.
	free := min(e.Concurrency-e.running, 2*e.Concurrency-len(e.held))
	if e.halted {
		free = 0
	}
	return slots{free: free, busy: len(e.held) > 0, stopping: e.stopping, tally: e.tally}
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
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.starting = false; len(e.outcomes) > 0 {
		wake(e.outcomesAdded)
	}
	return len(attempts), err
}
