package jobs

import (
	"context"
	"fmt"
)

// A Delivery is one job of a batch.
type Delivery struct {
	Job Job
	// Context is the job's own, for [SetResult], [Do], [Logger] and the like. It ends if this job is cancelled.
	Context context.Context
	// Err is for the handler to set. It means what an error from a [Handler] does, for this job alone.
	Err error
}

// A BatchHandler runs several jobs of one kind. Returning nil makes each done whose Err is nil.
//
// An error that it returns is that of all those jobs. If it would cost them an attempt, they
// are instead tried again in smaller batches, and only one that fails alone pays for it.
//
// The context ends at the shortest of the jobs' timeouts, or once each job's own has ended.
type BatchHandler func(ctx context.Context, batch []*Delivery) error

// An Item is a [Delivery] with its payload decoded.
type Item[T any] struct {
	*Delivery
	Args T
}

// A BatchFunc handles batches of jobs whose payloads are of type T.
type BatchFunc[T any] = func(ctx context.Context, batch []Item[T]) error

// TypedBatch is [Typed] for batches. A job whose payload does not fit T is dead, and handle gets the others.
func TypedBatch[T any](handle BatchFunc[T]) BatchHandler {
	return func(ctx context.Context, batch []*Delivery) error {
		items := make([]Item[T], 0, len(batch))
		for _, delivery := range batch {
			item := Item[T]{Delivery: delivery}
			if err := decode(delivery.Job.Payload, &item.Args); err != nil {
				delivery.Err = Permanent(fmt.Errorf("payload does not fit %T: %w", item.Args, err))
				continue
			}
			items = append(items, item)
		}
		if len(items) == 0 {
			return nil
		}
		return handle(ctx, items)
	}
}
