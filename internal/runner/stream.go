package runner

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/bell"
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
func (r *Runner) Stream(ctx context.Context, source Source) Tally {
	r.streaming.Lock()
	defer r.streaming.Unlock()
	ctx, cancel := context.WithTimeout(ctx, StreamLife)
	defer cancel()

	before := r.slots().tally
	quietSince, patience := time.Now(), lingerEmptyHanded
	pause := time.NewTimer(0)
	defer pause.Stop()
	var arrived <-chan struct{}
	for ctx.Err() == nil {
		slots := r.slots()
		if slots.stopping || !slots.busy && time.Since(quietSince) > patience {
			break
		}
		if slots.busy {
			quietSince = time.Now()
		}

		wait, wakeOn := streamPoll, (<-chan struct{})(r.roomMade)
		if table, ok := source(); ok && slots.free > 0 {
			continues := arrived != nil && !bell.Rung(arrived)
			arrived = r.Arrived.Next()
			began := time.Now()
			started, err := r.fill(ctx, table, slots.free, continues)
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
	after := r.slots().tally
	return Tally{Started: after.Started - before.Started, Done: after.Done - before.Done, Failed: after.Failed - before.Failed}
}

type slots struct {
	free     int
	busy     bool
	stopping bool
	tally    Tally
}

func (r *Runner) slots() slots {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A slot is free as soon as its handler returns, but no more than a second
	// set of outcomes may wait to be written: a crash would run them all again.
	free := min(r.Concurrency-r.running, 2*r.Concurrency-len(r.held))
	if r.halted {
		free = 0
	}
	return slots{free: free, busy: len(r.held) > 0, stopping: r.stopping, tally: r.tally}
}

// fill claims up to free jobs and starts them: one for a route that is down
// and due a probe, and the rest for the routes that are up.
func (r *Runner) fill(ctx context.Context, table store.Table, free int, continues bool) (int, error) {
	r.mu.Lock()
	probed, probe := r.outages.dueForProbe()
	up := r.Routes.filter(r.outages.up)
	r.mu.Unlock()

	request := store.ClaimRequest{Lease: r.Lease, Worker: r.Worker}
	var started int
	if probe {
		request.Limit, request.Kinds = 1, r.Routes.filter(func(key string) bool { return key == probed })
		var err error
		if started, err = r.claim(ctx, table, request, true); err != nil {
			return 0, err
		}
	}
	if started == free || up.Only && len(up.Kinds) == 0 {
		return started, nil
	}
	request.Limit, request.Kinds, request.Continues = free-started, up, continues && !probe
	more, err := r.claim(ctx, table, request, false)
	return started + more, err
}

func (r *Runner) claim(ctx context.Context, table store.Table, request store.ClaimRequest, probe bool) (int, error) {
	began := time.Now()
	// Once sent, a claim may commit, so its answer is always waited for.
	claimed, err := table.Claim(context.WithoutCancel(ctx), request)

	attempts, now := make([]*attempt, len(claimed)), time.Now()
	for i, job := range claimed {
		attempts[i] = r.newAttempt(table, job, began, now)
	}
	r.mu.Lock()
	r.lastClaim = began
	if err != nil {
		r.work.ClaimFailure = store.Classify(err).Following(r.work.ClaimFailure, began)
	} else {
		r.work.ClaimFailure = nil
		if len(claimed) < request.Limit && !probe {
			r.work.ShortClaim = began
		}
	}
	for _, a := range attempts {
		r.held[a.Lease()] = a
		if out := r.outages[a.route]; probe && out != nil {
			out.probing = true
		}
	}
	r.running, r.starting = r.running+len(attempts), true
	r.tally.Started += len(attempts)
	r.mu.Unlock()

	startAll(attempts, r.run)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.starting = false; len(r.outcomes) > 0 {
		wake(r.outcomesAdded)
	}
	return len(attempts), err
}
