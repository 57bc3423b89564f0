package engine

import (
	"context"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

const (
	// shortestRateWait gathers the starts of a fast rate into one claim.
	shortestRateWait = 5 * time.Millisecond
	slowSearch       = 50 * time.Millisecond
)

// addHints tells a claim what the engine has seen of the line and of its jobs.
func (e *Engine) addHints(request *store.ClaimRequest) {
	e.mu.Lock()
	defer e.mu.Unlock()
	request.Passing = slices.ContainsFunc(e.head, func(job health.Waiting) bool { return !request.Kinds.Admits(job.Kind) })
	request.Brief = e.jobsAreBrief()
	e.tempo.wasBrief, e.tempo.longestRun = request.Brief, 0
}

// noteLimits takes in what a claim found out about the queue's limits.
func (e *Engine) noteLimits(outlook store.Outlook, r *round) {
	if r.limited = r.limited || outlook.Limited; outlook.NextStart > 0 {
		r.nextTry = min(r.nextTry, max(outlook.NextStart, shortestRateWait))
	}
	if outlook.Limited && !r.full {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.work.LimitedAt = time.Now()
	}
}

// awaitLimit waits until a limit may have room: a job's outcome was recorded, or a
// rate's time has come. Room that another worker makes is its to use, or is found by a poll.
func awaitLimit(ctx context.Context, arrived, recorded <-chan struct{}, r round, searchTook time.Duration, busy bool) {
	longest := r.nextTry
	if searchTook > slowSearch { // Among thousands of held groups, some rate's time has always come.
		longest = max(longest, min(2*searchTook, slowestPoll))
	}
	if busy {
		longest = min(longest, max(busyPoll, 4*searchTook), slowestPoll)
	}
	timer := time.NewTimer(longest)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-arrived:
	case <-recorded:
	case <-timer.C:
	}
}
