package queues

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Schedule is a recurring job.
type Schedule struct {
	Name string    `json:"name"`
	Cron string    `json:"cron"`
	Zone string    `json:"zone"`
	Kind string    `json:"kind"`
	Next time.Time `json:"next"`
}

const scheduleColumns = `name, cron, zone, job ->> 'kind', next_run_at`

// SaveSchedule adds a schedule to the job's queue, or updates the one of that
// name. If its expression and zone stay the same, so does its next run. columns
// has further values for the rows of an adopted table.
func SaveSchedule(ctx context.Context, db *store.DB, name string, times cron.Schedule, job jobs.Request, columns map[string]string) (saved Schedule, updated bool, err error) {
	stored, err := json.Marshal(job)
	if err != nil {
		return saved, false, err
	}
	queue, err := Read(ctx, db, job.Queue)
	if err != nil {
		return saved, false, err
	}
	if queue.Mapping != nil {
		if stored, err = withColumns(stored, columns); err == nil {
			err = tryRow(ctx, db, queue, stored)
		}
	} else if len(columns) > 0 {
		err = fmt.Errorf("--column is for an adopted table, and queue %s has none", queue.Name)
	}
	if err != nil {
		return saved, false, err
	}
	args := store.Args{"queue": job.Queue, "name": name, "cron": times.String(), "zone": times.Zone().String(), "job": string(stored)}
	// A job that would be refused is refused now, and not at every tick.
	var now time.Time
	err = db.ScanRow(ctx, unfiltered, `
		SELECT clock_timestamp(), EXISTS (SELECT FROM canaryq.schedules s WHERE s.queue = @queue AND s.name = @name)
		FROM canaryq.checked_request(jsonb_populate_record(NULL::canaryq.request, @job::jsonb))`, args, &now, &updated)
	if err != nil {
		return saved, false, err
	}
	args["next"] = times.Next(now)
	err = db.ScanRow(ctx, unfiltered, `
		INSERT INTO canaryq.schedules AS s (queue, name, cron, zone, job, next_run_at) VALUES (@queue, @name, @cron, @zone, @job::jsonb, @next)
		ON CONFLICT (queue, name) DO UPDATE SET cron = excluded.cron, zone = excluded.zone, job = excluded.job,
			next_run_at = CASE WHEN (s.cron, s.zone) = (excluded.cron, excluded.zone) THEN s.next_run_at ELSE excluded.next_run_at END
		RETURNING `+scheduleColumns, args, &saved.Name, &saved.Cron, &saved.Zone, &saved.Kind, &saved.Next)
	return saved, updated, err
}

// Schedules lists a queue's schedules by name.
func Schedules(ctx context.Context, db *store.DB, queue string) ([]Schedule, error) {
	return store.Collect(ctx, db, unfiltered, `SELECT `+scheduleColumns+` FROM canaryq.schedules WHERE queue = @queue ORDER BY name`,
		store.Args{"queue": queue}, pgx.RowToStructByPos[Schedule])
}

// DeleteSchedule reports whether there was one.
func DeleteSchedule(ctx context.Context, db *store.DB, queue, name string) (bool, error) {
	deleted, err := store.Collect(ctx, db, unfiltered, `DELETE FROM canaryq.schedules WHERE queue = @queue AND name = @name RETURNING true`,
		store.Args{"queue": queue, "name": name}, pgx.RowTo[bool])
	return len(deleted) > 0, err
}
