package engine

import (
	"slices"
	"sync/atomic"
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

// prefetch is what the runner has seen of the last claim, and of the jobs since.
type prefetch struct {
	active     atomic.Bool   // A claim that prefetches is under way, or is due next.
	backlog    bool          // The claim was full, and its jobs were fit to wait.
	claimTook  time.Duration // At most longestBriefRun.
	longestRun time.Duration // Zero if no attempt has ended since.
	wasBrief   bool
	restUntil  time.Time
}

// wanted returns how many jobs the next claim may ask for.
func (r *runner) wanted(mayPrefetch bool) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.prefetch
	mayPrefetch = mayPrefetch && r.Concurrency >= prefetchFromSlots && !r.halted && !r.hasBatches
	p.active.Store(mayPrefetch && p.backlog && r.jobsAreBrief() && time.Now().After(p.restUntil))
	batch := min(2*r.Concurrency, largestClaim(r.Concurrency)) // As many as one write can take.
	switch {
	case p.active.Load() && r.unrecorded() <= min(2*r.Concurrency, r.running+batch):
		return batch
	case !p.active.Load() && len(r.pending) == 0:
		return r.room()
	default:
		return 0
	}
}

// jobsAreBrief needs the mutex.
func (r *runner) jobsAreBrief() bool {
	if r.prefetch.longestRun == 0 {
		return r.prefetch.wasBrief && len(r.pending) > 0
	}
	return r.prefetch.longestRun < max(briefRun, r.prefetch.claimTook)
}

// beginClaim reports whether the jobs since the last claim were brief.
func (r *runner) beginClaim() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.prefetch.wasBrief = r.jobsAreBrief()
	r.prefetch.longestRun = 0
	return r.prefetch.wasBrief
}

func (r *runner) endClaim(took time.Duration, backlog bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.prefetch.claimTook = min(took, longestBriefRun)
	r.prefetch.backlog = backlog
}

// runsBriefJobs reports whether more outcomes are about to come.
func (r *runner) runsBriefJobs() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.canBegin() || r.prefetch.active.Load() && r.running > 0
}

// limitWait gives back all prefetched jobs if this one still waits when patience runs out. It needs the mutex.
func (r *runner) limitWait(a *attempt) {
	if !a.prefetched {
		return
	}
	time.AfterFunc(prefetchPatience+2*r.prefetch.claimTook, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if a.began.IsZero() && !a.ended {
			r.dropPrefetched()
		}
	})
}

// dropPrefetched needs the mutex.
func (r *runner) dropPrefetched() {
	for _, a := range r.pending {
		if a.prefetched {
			r.dropPending(a)
		}
	}
	r.pending = slices.DeleteFunc(r.pending, func(a *attempt) bool { return a.prefetched })
	r.prefetch.restUntil = time.Now().Add(prefetchRest)
	r.beginNext()
}
