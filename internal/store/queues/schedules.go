package queues

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Schedule is a recurring job.
type Schedule struct {
	Name string `json:"name"`
	Cron string `json:"cron"`
	Zone string `json:"zone"`
	Kind string `json:"kind"`
}

// SaveSchedule stores the job of a schedule, provided that create succeeds.
func SaveSchedule(ctx context.Context, db *store.DB, schedule Schedule, job jobs.Request, create func() error) error {
	stored, err := json.Marshal(job)
	if err != nil {
		return err
	}
	queue, err := Read(ctx, db, job.Queue)
	if err != nil {
		return err
	}
	if queue.Mapping != nil {
		return fmt.Errorf("schedules do not apply to an adopted table, and queue %s works %s: use another queue", queue.Name, queue.Mapping.Table)
	}
	return db.Tx(ctx, func(tx pgx.Tx) error {
		// A job that would be refused is refused now, and not at every tick.
		_, err := tx.Exec(ctx, `SELECT canaryq.validate_job(btrim(kind), $1::jsonb -> 'payload', queue, unique_key, max_attempts, timeout)
			FROM jsonb_to_record($1::jsonb) AS job (kind text, queue text, unique_key text, max_attempts integer, timeout interval)`, string(stored))
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO canaryq.schedules (queue, name, cron, zone, job) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (queue, name) DO UPDATE SET cron = excluded.cron, zone = excluded.zone, job = excluded.job`,
			job.Queue, schedule.Name, schedule.Cron, schedule.Zone, string(stored))
		if err != nil {
			return err
		}
		return create()
	})
}

// Schedules lists a queue's schedules by name.
func Schedules(ctx context.Context, db *store.DB, queue string) ([]Schedule, error) {
	return store.Collect(ctx, db, store.TxSettings{RefusePolicies: true},
		`SELECT name, cron, zone, job ->> 'kind' FROM canaryq.schedules WHERE queue = @queue ORDER BY name`,
		pgx.NamedArgs{"queue": queue}, pgx.RowToStructByPos[Schedule])
}

// DeleteSchedule reports whether there was one.
func DeleteSchedule(ctx context.Context, db *store.DB, queue, name string) (bool, error) {
	deleted, err := store.Collect(ctx, db, store.TxSettings{RefusePolicies: true},
		`DELETE FROM canaryq.schedules WHERE queue = @queue AND name = @name RETURNING true`,
		pgx.NamedArgs{"queue": queue, "name": name}, pgx.RowTo[bool])
	return len(deleted) > 0, err
}

// EnqueueTick adds a schedule's job, unless this tick has, and reports whether it did.
func EnqueueTick(ctx context.Context, db *store.DB, queue, name, tick string) (bool, error) {
	added, err := store.Collect(ctx, db, store.TxSettings{RefusePolicies: true}, `
		WITH first AS (INSERT INTO canaryq.ticks (queue, tick) VALUES (@queue, @tick) ON CONFLICT DO NOTHING RETURNING queue)
		SELECT canaryq.enqueue_many(jsonb_build_array(job)) FROM first JOIN canaryq.schedules USING (queue) WHERE name = @name`,
		pgx.NamedArgs{"queue": queue, "name": name, "tick": tick}, pgx.RowTo[int])
	return len(added) > 0 && added[0] > 0, err
}
