package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/engine"
)

// batching is what [WithBatch] asks for.
type batching struct {
	size int
	wait time.Duration
}

// batch returns how a route takes batches under a queue's and a kind's settings, or nil if it takes single jobs.
func (r route) batch(c Config, kind KindConfig) (*engine.Batch, error) {
	if r.batching != nil {
		c.BatchSize, c.BatchWait = r.batching.size, r.batching.wait
		if err := c.Validate(); err != nil {
			return nil, fmt.Errorf("WithBatch has a value that the setting could not: %w", err)
		}
	}
	c = override(c, kind)
	switch {
	case r.batchHandler != nil && (c.BatchSize > 1 || r.handler == nil):
		return &engine.Batch{Handler: r.batchHandler, Size: c.BatchSize, Wait: c.BatchWait}, nil
	case c.BatchSize == 1:
		return nil, nil
	case r.workflow != nil:
		return nil, fmt.Errorf("a workflow handler takes one job at a time, but CANARYQ_BATCH_SIZE is %d: "+
			"remove that, or set batch_size = 1 for the workflow's queue or kind in CANARYQ_CONFIG", c.BatchSize)
	case r.batching != nil || kind.BatchSize > 1:
		return nil, errors.New("it has a batch size, but its Go handler takes one job at a time: set that with HandleBatch")
	default: // A general setting is for the handlers that take batches.
		return nil, nil
	}
}
