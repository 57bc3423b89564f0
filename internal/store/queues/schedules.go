package queues

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/own"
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

// SaveSchedule adds a schedule to the job's queue, or updates the one of that
// name. If its expression and zone stay the same, so does its next run. columns
// has further values for the rows of an adopted table.
func SaveSchedule(
	ctx context.Context, db *store.DB, name string, times cron.Schedule, job jobs.Request, columns map[string]string,
) (saved Schedule, updated bool, err error) {
	stored, err := storedJob(ctx, db, job, columns)
	if err != nil {
		return saved, false, err
	}
	args := store.Args{"queue": job.Queue, "name": name, "cron": times.String(), "zone": times.Zone().String(), "job": stored}
	// A job that would be refused is refused now, and not at every tick.
	var now time.Time
	err = db.Unfiltered(`
		SELECT clock_timestamp(), EXISTS (SELECT FROM canaryq.schedules s WHERE s.queue = @queue AND s.name = @name)
		FROM canaryq.checked_request(jsonb_populate_record(NULL::canaryq.request, @job::jsonb))`, args).ScanRow(ctx, &now, &updated)
	if err != nil {
		return saved, false, err
	}
	args["next"] = times.Next(now)
	err = db.Unfiltered(`
		INSERT INTO canaryq.schedules AS s (queue, name, cron, zone, job, next_run_at)
		VALUES (@queue, @name, @cron, @zone, @job::jsonb, @next)
		ON CONFLICT (queue, name) DO UPDATE SET cron = excluded.cron, zone = excluded.zone, job = excluded.job,
			next_run_at = CASE WHEN (s.cron, s.zone) = (excluded.cron, excluded.zone) THEN s.next_run_at ELSE excluded.next_run_at END
		RETURNING name, cron, zone, job ->> 'kind', next_run_at`, args).
		ScanRow(ctx, &saved.Name, &saved.Cron, &saved.Zone, &saved.Kind, &saved.Next)
	return saved, updated, err
}

// storedJob returns a schedule's job as JSON. For an adopted table, it adds the columns and tries the row.
func storedJob(ctx context.Context, db *store.DB, job jobs.Request, columns map[string]string) (string, error) {
	queue, err := Read(ctx, db, job.Queue)
	if err != nil {
		return "", err
	}
	stored, err := json.Marshal(job)
	switch {
	case err != nil || queue.Mapping == nil && len(columns) == 0:
		return string(stored), err
	case queue.Mapping == nil:
		return "", fmt.Errorf("--column is for an adopted table, and queue %s has none", queue.Name)
	case len(columns) > 0:
		values, _ := json.Marshal(columns) // Strings cannot fail.
		stored = fmt.Appendf(nil, "{%q:%s,%s", adopted.ColumnsKey, values, stored[1:])
	}
	return string(stored), insertRow(ctx, db, queue, string(stored), "")
}

// Schedules lists a queue's schedules by name.
func Schedules(ctx context.Context, db *store.DB, queue string) ([]Schedule, error) {
	return store.Rows(ctx, db.Unfiltered(`
		SELECT name, cron, zone, job ->> 'kind', next_run_at FROM canaryq.schedules WHERE queue = @queue ORDER BY name`,
		store.Args{"queue": queue}), pgx.RowToStructByPos[Schedule])
}

// jobOf runs a statement that returns the job of a queue's schedule.
func jobOf(ctx context.Context, db *store.DB, queue, name, sql string) (job string, err error) {
	found, err := column[string](ctx, db, sql, store.Args{"queue": queue, "name": name})
	if len(found) == 0 {
		return "", cmp.Or(err,
			refusal.Missing.Errorf("there is no such schedule in queue %s: `canaryq schedule list` shows those it has", queue))
	}
	return found[0], nil
}

// DeleteSchedule leaves the jobs that the schedule has made.
func DeleteSchedule(ctx context.Context, db *store.DB, queue, name string) error {
	_, err := jobOf(ctx, db, queue, name, `DELETE FROM canaryq.schedules WHERE queue = @queue AND name = @name RETURNING job::text`)
	return err
}

// RunSchedule makes a schedule's job now, and leaves its next tick alone. It
// returns how many it added, which is none while an unfinished job has the same key.
func RunSchedule(ctx context.Context, db *store.DB, queue, name string) (added int, err error) {
	settings, err := Read(ctx, db, queue)
	if err != nil {
		return 0, err
	}
	job, err := jobOf(ctx, db, queue, name, `SELECT job::text FROM canaryq.schedules WHERE queue = @queue AND name = @name`)
	if err != nil {
		return 0, err
	}
	if settings.Mapping != nil {
		return 1, insertRow(ctx, db, settings, job, name)
	}
	table, err := db.ForTable(ctx, own.Relation, "")
	if err != nil {
		return 0, err
	}
	var id string
	var at time.Time
	err = db.Unfiltered(`
		WITH cq_taken AS MATERIALIZED (SELECT job FROM canaryq.schedules WHERE queue = @queue AND name = @name FOR UPDATE),
			cq_last AS MATERIALIZED (`+enqueueSQL+`)
		UPDATE canaryq.schedules SET `+followSQL+` FROM cq_last WHERE queue = @queue AND name = @name RETURNING cq_id, now()`,
		store.Args{"queue": queue, "name": name, "ticks": 1}).ScanRow(ctx, &id, &at)
	if err != nil {
		return 0, err
	}
	err = table.SQL(`SELECT 1 - count(*) FROM canaryq.jobs WHERE id = @id::text::bigint AND created_at <> @at`,
		store.Args{"id": id, "at": at}).ScanRow(ctx, &added)
	return added, err
}
