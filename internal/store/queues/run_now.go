package queues

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// ErrNoSchedule is returned for a name that no schedule of the queue has.
var ErrNoSchedule = errors.New("there is no such schedule")

// RunSchedule makes a schedule's job now, and leaves its next tick alone. It
// returns how many it added, which is none while an unfinished job has the same key.
func RunSchedule(ctx context.Context, db *store.DB, queue, name string) (added int, err error) {
	settings, err := Read(ctx, db, queue)
	if err != nil {
		return 0, err
	}
	args := store.Args{"queue": queue, "name": name, "ticks": 1}
	jobs, err := store.Collect(ctx, db, unfiltered, `SELECT job::text FROM canaryq.schedules WHERE queue = @queue AND name = @name`, args, pgx.RowTo[string])
	if err != nil {
		return 0, err
	}
	if len(jobs) == 0 {
		return 0, fmt.Errorf("%w in queue %s: `canaryq schedule list` shows those it has", ErrNoSchedule, queue)
	}
	args["job"] = jobs[0]
	if settings.Mapping == nil {
		err = db.ScanRow(ctx, unfiltered, `SELECT `+makeJobsSQL+` FROM (SELECT @job::jsonb AS job) schedule`, args, &added)
		return added, err
	}
	return 1, insertRow(ctx, db, settings, jobs[0])
}

// insertRow adds a schedule's row to an adopted table with the worker's rights, or nothing if it would not be in the queue.
func insertRow(ctx context.Context, db *store.DB, queue Settings, job string) error {
	db, insert, err := prepareRow(ctx, db, queue, []byte(job))
	if err != nil {
		return err
	}
	return db.Tx(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_catalog.set_config('TimeZone', $1, true), pg_notify('canaryq', $2)`, queue.Mapping.TimeZone(), queue.Name); err != nil {
			return err
		}
		var queued bool
		query := pgx.QueuedQuery{SQL: insert, Arguments: []any{store.Args{"job": job}}}
		query.QueryRow(func(row pgx.Row) error { return row.Scan(&queued) })
		err := store.WriteAs(ctx, tx, db.ActingRole(), &query)
		if errors.Is(err, pgx.ErrNoRows) || err == nil && !queued {
			return fmt.Errorf("the schedule's row would not be waiting in queue %s: add the schedule again", queue.Name)
		}
		return err
	})
}
