package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// RecordPause writes a pause or resume to PostgreSQL, where claims obey it.
func (a *Activities) RecordPause(ctx context.Context, paused bool, by string) error {
	return a.record(ctx, func(db *store.DB, name string) error {
		if paused {
			return queues.PauseAs(ctx, db, name, by)
		}
		return queues.SetPaused(ctx, db, name, false)
	})
}

// RecordStart takes back the stop of an earlier run.
func (a *Activities) RecordStart(ctx context.Context) error {
	return a.record(ctx, func(db *store.DB, name string) error { return queues.ClearStop(ctx, db, name, "") })
}

// RecordStop ends the claims, and returns the workers whose lanes may have counts to report.
func (a *Activities) RecordStop(ctx context.Context, cause queue.Cause) (workers []string, err error) {
	err = a.record(ctx, func(db *store.DB, name string) error {
		if err := queues.RecordStop(ctx, db, name, cause, activity.GetInfo(ctx).WorkflowExecution.RunID); err != nil {
			return err
		}
		settings, err := queues.Read(ctx, db, name)
		workers = settings.Workers
		return err
	})
	return workers, err
}

// record writes an order, unless this worker has the wrong database, where the order would be lost.
func (a *Activities) record(ctx context.Context, write func(db *store.DB, name string) error) error {
	name, q := a.queue(ctx)
	db, err := q.OwnDatabase()
	if err != nil {
		return err
	}
	return forHistory(write(db, name))
}
