package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
)

const (
	// largestBatch is in bytes of payload, and is under what most hosts of functions take in a request.
	largestBatch = 4 << 20
	// briefWait is for jobs that should only meet those that come back with them.
	briefWait = 50 * time.Millisecond
)

// A batcher is the part of the runner that gathers claimed jobs into batches, under the runner's mutex.
// A job that waits here has its lease, but no slot, and its time has not begun. A call takes one slot.
type batcher struct {
	open    map[batchKey]*batch // Those that take more jobs.
	due     []*batch            // Those that wait only for a slot, in order.
	calls   map[*route]int
	held    int // Jobs in batches, running or not.
	stopped bool
}

// A batchKey is what the jobs of a batch have in common.
type batchKey struct {
	table store.Table
	route *route
	kind  string
	size  int
	wait  time.Duration
}

func (a *attempt) batchKey() batchKey {
	key := batchKey{table: a.table, route: a.route, kind: a.Job.Kind, size: a.route.Batch.Size, wait: a.route.Batch.Wait}
	key.size = min(key.size, cmp.Or(a.Setbacks.BatchLimit, key.size))
	// A probe is all that its breaker lets through, and a job that was in a crash holds a seat that others wait for.
	if a.Setbacks.BatchLimit > 0 || a.probe || a.Setbacks.Crashes > 0 {
		key.wait = min(key.wait, briefWait)
	}
	return key
}

func (a *attempt) needsBatch() bool { return a.route.Batch != nil && a.unreadable == nil }

// gather puts an attempt in a batch. [runner.beginBatches] must follow.
func (r *runner) gather(a *attempt) {
	key := a.batchKey()
	mostBytes := min(largestBatch, r.Shared.memory/2)
	b := r.batcher.open[key]
	if b != nil && b.bytes+a.size > mostBytes {
		r.seal(b)
		b = nil
	}
	if b == nil {
		b = r.openBatch(key)
	}
	b.attempts = append(b.attempts, a)
	b.bytes += a.size
	r.batcher.held++
	if len(b.attempts) == b.size || b.bytes >= mostBytes {
		r.seal(b)
	}
	if a.unwanted || r.batcher.stopped {
		r.dropGathered(b, func(other *attempt) bool { return other == a })
	}
}

func (r *runner) openBatch(key batchKey) *batch {
	b := &batch{batchKey: key}
	b.timer = time.AfterFunc(key.wait, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.makeDue(b)
		r.beginBatches()
	})
	r.batcher.open[key] = b
	return b
}

// makeDue leaves a batch open, so that it fills further if it has to wait for a slot.
func (r *runner) makeDue(b *batch) {
	if !b.isDue {
		b.isDue = true
		b.timer.Stop()
		r.batcher.due = append(r.batcher.due, b)
	}
}

// seal has a batch take no more jobs.
func (r *runner) seal(b *batch) {
	r.makeDue(b)
	if r.batcher.open[b.batchKey] == b {
		delete(r.batcher.open, b.batchKey)
	}
}

// beginBatches starts the due batches that have slots.
func (r *runner) beginBatches() {
	for r.running < r.Concurrency {
		i := slices.IndexFunc(r.batcher.due, func(b *batch) bool { return r.batcher.calls[b.route] < b.route.slots })
		if i < 0 {
			return
		}
		b := r.batcher.due[i]
		r.batcher.due = slices.Delete(r.batcher.due, i, i+1)
		r.seal(b)
		if r.pacer.isTripped(b.route) { // That may have happened since its jobs were claimed.
			r.dropGathered(b, func(a *attempt) bool { return !a.probe })
		}
		if len(b.attempts) > 0 {
			r.beginBatch(b)
		}
	}
}

// dropGathered gives back jobs of a batch that has not begun.
func (r *runner) dropGathered(b *batch, unwanted func(*attempt) bool) {
	for _, a := range b.attempts {
		if unwanted(a) {
			b.bytes -= a.size
			r.batcher.held--
			r.dropPending(a)
			r.loop.noteEnding(a.ticket, Ending{Outcome: rules.Released})
		}
	}
	b.attempts = slices.DeleteFunc(b.attempts, func(a *attempt) bool { return a.ended })
	if len(b.attempts) == 0 {
		r.seal(b)
	}
}

// dropUnwanted gives back the gathered jobs that were interrupted, or all once the worker stops.
func (r *runner) dropUnwanted() {
	unwanted := func(a *attempt) bool { return a.unwanted || r.batcher.stopped }
	for _, b := range r.batcher.open {
		r.dropGathered(b, unwanted)
	}
	for _, b := range r.batcher.due {
		r.dropGathered(b, unwanted)
	}
}

// jobsFor returns how many more jobs of a route with batches would fill so many slots.
func (r *runner) jobsFor(route *route, slots int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	var fullest int
	for _, b := range r.batcher.open {
		if b.route == route {
			fullest = max(fullest, len(b.attempts))
		}
	}
	return slots*route.Batch.Size - fullest
}
