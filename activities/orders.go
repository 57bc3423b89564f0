package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// An Order is a signal's pause, resume, start or stop.
type Order struct {
	queue.Control
	// Cause says why a queue stops.
	Cause queue.Cause `json:"cause,omitempty"`
}

// RecordOrder writes the row that the command of the same name does, which claims obey with or without Temporal.
func (a *Activities) RecordOrder(ctx context.Context, order Order) error {
	name, q := a.queue(ctx)
	db, err := q.OwnDatabase()
	if err != nil {
		return failure(err.Error(), "NotRecorded")
	}
	switch order.Action {
	case queue.ActionPause:
		err = queues.PauseAs(ctx, db, name, order.By)
	case queue.ActionResume:
		err = queues.Resume(ctx, db, name)
	case queue.ActionStart:
		err = queues.ClearStop(ctx, db, name, "")
	default:
		err = queues.RecordStop(ctx, db, name, order.Cause, activity.GetInfo(ctx).WorkflowExecution.RunID)
	}
	if err != nil {
		return failure(store.Classify(err).Detail, "NotRecorded")
	}
	return nil
}
