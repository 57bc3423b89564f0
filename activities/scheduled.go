package activities

import (
	"context"
	"errors"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
)

// Ticks makes one queue's jobs for the Temporal Schedules that the first release
// created, until those are deleted. A tick is one run time of a schedule.
type Ticks struct {
	Queue string
	DB    *store.DB
	// Admitted reports whether the worker is known to have the queue's own database.
	Admitted func() bool
}

// EnqueueScheduledInput names one tick of a schedule.
type EnqueueScheduledInput struct {
	Schedule string `json:"schedule"`
	Tick     string `json:"tick"`
}

// EnqueueScheduled adds the schedule's job, once for each tick however often it
// is called. It reports whether this call added it.
func (t *Ticks) EnqueueScheduled(ctx context.Context, in EnqueueScheduledInput) (bool, error) {
	if !t.Admitted() {
		return false, errors.New("this worker may have the wrong database, and leaves the tick to another")
	}
	added, err := queues.EnqueueTick(ctx, t.DB, t.Queue, in.Schedule, in.Tick)
	return added, forHistory(err)
}
