package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// loadBytes bounds one statement that reads several payloads.
const loadBytes = 16 << 20

// loadAndStart reads the payloads that a claim left behind, as memory allows.
// When it is full, one job waits here and the rest go back to their places.
func (e *Engine) loadAndStart(ctx context.Context, waiting []*attempt) error {
	for len(waiting) > 0 {
		first, n := waiting[0], 0
		each := max(first.size, e.payloadSize)
		if each > 0 {
			n = e.Shared.reserve(min(len(waiting), max(loadBytes/each, 1)), each)
		}
		if n == 0 { // With its size unknown, this only measures the first.
			n, each = 1, first.size
			if each > 0 && e.Shared.reserve(1, each) == 0 {
				e.giveBack(waiting[1:]...)
				if waiting = waiting[:1]; !e.awaitMemory(ctx, each) {
					e.giveBack(first)
					return nil
				}
			}
		}
		larger, err := e.load(ctx, waiting[:n], each)
		if waiting = slices.Concat(larger, waiting[n:]); err != nil {
			e.giveBack(waiting...)
			return err
		}
	}
	return nil
}

func (e *Engine) awaitMemory(ctx context.Context, size int) bool {
	e.awaitsMemory.Store(true)
	defer e.awaitsMemory.Store(false)
	return e.Shared.awaitBytes(ctx, size)
}

// load starts the jobs whose payloads fit the room reserved for each, and returns those that still wait.
func (e *Engine) load(ctx context.Context, attempts []*attempt, each int) ([]*attempt, error) {
	claimed := make([]store.Claimed, len(attempts))
	for i, a := range attempts {
		claimed[i] = a.Claimed
	}
	loaded, err := attempts[0].table.Load(ctx, claimed, each)
	reserved := len(attempts) * each
	e.payloadSize = 0
	if err != nil {
		e.Shared.adjust(0, -reserved)
		if !store.TooBigToRead(err) && !store.AboutOneRow(err) {
			return attempts, err
		}
		if len(attempts) == 1 {
			e.failUnstarted(attempts[0], fmt.Errorf("the payload cannot be read: %s", store.Classify(err).Detail))
			return nil, nil
		}
		return attempts, nil // With no size to go by, they are now measured one at a time.
	}

	var ready, larger []*attempt
	for i, job := range loaded {
		a := attempts[i]
		switch a.size = job.Size; {
		case !job.Unloaded:
			a.payload, a.Job.Life, ready = job.Job.Payload, job.Job.Life, append(ready, a)
			a.extras = &jobs.Job{Checkpoint: job.Job.Checkpoint, After: job.Job.After}
		case job.Size == 0: // It was cancelled or deleted meanwhile, which recording this will show.
			e.giveBack(a)
		case job.Size > e.Shared.memory:
			e.failUnstarted(a, jobs.Permanent(fmt.Errorf(
				"the payload of %d bytes is larger than CANARYQ_PAYLOAD_MEMORY, %d bytes, counting any checkpoint and results of parents: "+
					"raise that, then retry the job", job.Size, e.Shared.memory)))
			continue
		default:
			larger = append(larger, a)
		}
		e.payloadSize = max(e.payloadSize, job.Size+job.Size/16)
	}
	e.dispatch(ready, reserved)
	return larger, nil
}
