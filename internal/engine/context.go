package engine

import (
	"context"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

// A jobContext is a handler's context. Its timer and channel cost as much as
// the rest of a short job, so they are made when first asked for.
type jobContext struct {
	values   context.Context // Only its values count.
	deadline time.Time
	attempt  jobctx.Attempt

	once   sync.Once
	inner  context.Context
	cancel context.CancelCauseFunc
	stop   context.CancelFunc
}

func (c *jobContext) get() context.Context {
	c.once.Do(func() {
		c.inner, c.cancel = context.WithCancelCause(context.Background())
		c.inner, c.stop = context.WithDeadlineCause(c.inner, c.deadline, jobs.ErrTimedOut)
	})
	return c.inner
}

func (c *jobContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *jobContext) Done() <-chan struct{}       { return c.get().Done() }
func (c *jobContext) Err() error                  { return c.get().Err() }

func (c *jobContext) Value(key any) any {
	if key == (jobctx.Key{}) {
		return c.attempt
	}
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.get().Value(key) // This is how context.Cause asks.
}

// interrupt must not be called after release.
func (c *jobContext) interrupt(cause error) {
	c.get()
	c.cancel(cause)
}

// released stands in for a context that was never asked for.
var released, cancelReleased = context.WithCancel(context.Background())

// release ends the context, for whatever the handler has left running.
func (c *jobContext) release() {
	c.once.Do(func() { c.inner, c.stop = released, cancelReleased })
	c.stop()
}
