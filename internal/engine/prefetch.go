package engine

import (
	"slices"
	"time"
)

// A job that is over sooner than a claim leaves its slot empty for most of the time.
// So while a backlog of such jobs lasts, the engine prefetches: the next batch is
// claimed while this one runs and is written, and then waits for its slots.
const (
	// With fewer slots the order of jobs matters more than their rate.
	prefetchFromSlots = 32
	// A job is brief if it ends within a claim's own time, taken as between these two.
	briefRun, longestBriefRun = 10 * time.Millisecond, 50 * time.Millisecond
	// prefetchPatience, and the time of two claims, is how long a job may wait for a slot.
	// So long after a pause it may still start, and so long it is kept from other workers.
	prefetchPatience = 100 * time.Millisecond
	// After jobs have had to be given back, none is prefetched for so long.
	prefetchRest = time.Second
)

// A tempo is what the engine has seen of its last claim, and of the jobs since.
type tempo struct {
	backlog    bool          // The claim was full, and its jobs were fit to wait.
	claimTook  time.Duration // At most longestBriefRun.
	longestRun time.Duration // Zero if no attempt has ended since.
	wasBrief   bool
	// prefetching holds for as long as a claim that prefetches is under way, or is due next.
	prefetching bool
	restUntil   time.Time
}

// jobsAreBrief needs the engine's mutex.
func (e *Engine) jobsAreBrief() bool {
	if e.tempo.longestRun == 0 {
		return e.tempo.wasBrief && len(e.pending) > 0
	}
	return e.tempo.longestRun < max(briefRun, e.tempo.claimTook)
}

// prefetches needs the engine's mutex.
func (e *Engine) prefetches() bool {
	return e.tempo.backlog && e.Concurrency >= prefetchFromSlots && !e.halted && e.jobsAreBrief() && time.Now().After(e.tempo.restUntil)
}

// limitWait gives back all prefetched jobs if this one still waits when patience runs out. It needs the engine's mutex.
func (e *Engine) limitWait(a *attempt) {
	if !a.prefetched {
		return
	}
	time.AfterFunc(prefetchPatience+2*e.tempo.claimTook, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if a.began.IsZero() && !a.ended {
			e.giveBackPrefetched()
		}
	})
}

// giveBackPrefetched needs the engine's mutex.
func (e *Engine) giveBackPrefetched() {
	var waiting []*attempt
	e.pending = slices.DeleteFunc(e.pending, func(a *attempt) bool {
		if a.prefetched {
			waiting = append(waiting, a)
		}
		return a.prefetched
	})
	for _, a := range waiting {
		e.giveBackPending(a)
	}
	e.tempo.restUntil = time.Now().Add(prefetchRest)
	e.beginNext()
}
