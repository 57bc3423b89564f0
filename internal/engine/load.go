package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// loadBytes bounds one statement that reads several payloads.
const loadBytes = 16 << 20

// loadAndStart reads the payloads that a claim left behind, as memory allows.
// When it is full, one job waits here and the rest go back to their places.
func (c *claimer) loadAndStart(ctx context.Context, waiting []*attempt) error {
	for len(waiting) > 0 {
		first := waiting[0]
		var n int
		each := max(first.size, c.payloadSize)
		if each > 0 {
			n = c.Shared.reserve(min(len(waiting), max(loadBytes/each, 1)), each)
		}
		if n == 0 { // With its size unknown, this only measures the first.
			n, each = 1, first.size
			if each > 0 && c.Shared.reserve(1, each) == 0 {
				c.runner.giveBack(store.InPlace, waiting[1:]...)
				waiting = waiting[:1]
				if !c.awaitMemory(ctx, each) {
					c.runner.giveBack(store.InPlace, first)
					return nil
				}
			}
		}
		larger, err := c.load(ctx, waiting[:n], each)
		waiting = slices.Concat(larger, waiting[n:])
		if err != nil {
			c.runner.giveBack(store.InPlace, waiting...)
			return err
		}
	}
	return nil
}

func (c *claimer) awaitMemory(ctx context.Context, size int) bool {
	c.awaitsMemory.Store(true)
	defer c.awaitsMemory.Store(false)
	return c.Shared.awaitBytes(ctx, size)
}

// load starts the jobs whose payloads fit the room reserved for each, and returns those that still wait.
func (c *claimer) load(ctx context.Context, attempts []*attempt, each int) ([]*attempt, error) {
	claimed := xslices.Map(attempts, func(a *attempt) store.Claimed { return a.Claimed })
	loaded, err := attempts[0].table.Load(ctx, claimed, each)
	reserved := len(attempts) * each
	c.payloadSize = 0
	if err != nil {
		c.Shared.adjust(-reserved)
		if store.StateOf(err) != store.QueryCanceled && !store.AboutOneRow(err) {
			return attempts, err
		}
		if len(attempts) == 1 {
			if !errors.Is(err, jobs.ErrPermanent) { // That is the store's own verdict, and quotes no data.
				err = fmt.Errorf("the payload cannot be read: %s", store.Classify(err).Detail)
			}
			c.failUnread(attempts[0], err)
			return nil, nil
		}
		for i := range attempts { // Only a read of its own tells which is at fault.
			if err := c.loadAndStart(ctx, attempts[i:i+1]); err != nil {
				return attempts[i+1:], err
			}
		}
		return nil, nil
	}

	var ready, larger []*attempt
	for i, job := range loaded {
		a := attempts[i]
		a.size = job.Size
		switch {
		case !job.Unloaded:
			a.Job.Payload, a.Job.Checkpoint, a.Job.After, a.Job.Life = job.Job.Payload, job.Job.Checkpoint, job.Job.After, job.Job.Life
			a.Job.Steps = job.Job.Steps
			ready = append(ready, a)
		case job.Size == 0: // It was cancelled or deleted meanwhile, which recording this will show.
			c.runner.giveBack(store.InPlace, a)
		case job.Size > c.Shared.memory:
			c.failUnread(a, jobs.Permanent(fmt.Errorf(
				"the payload of %d bytes is larger than CANARYQ_PAYLOAD_MEMORY, %d bytes, counting any checkpoint, steps and results of parents: "+
					"raise that, then retry the job", job.Size, c.Shared.memory)))
			continue
		default:
			larger = append(larger, a)
		}
		c.payloadSize = max(c.payloadSize, job.Size+job.Size/16)
	}
	c.dispatch(ready, reserved)
	return larger, nil
}

func (c *claimer) failUnread(a *attempt, err error) {
	a.unreadable = err
	a.size = 0
	c.dispatch([]*attempt{a}, 0)
}
