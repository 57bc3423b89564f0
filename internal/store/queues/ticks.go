package queues

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// A Timetable is the schedules of all queues, as workers use them.
type Timetable struct{ DB *store.DB }

// A DueSchedule is a schedule whose next run has come.
type DueSchedule struct {
	Queue, Name, Cron, Zone string
	Next                    time.Time
	Merges                  bool // Its jobs have a unique key.
	JobBytes                int
	Adopted                 bool // Its jobs are rows of an adopted table.
}

const (
	// takeSQL yields nothing unless the schedule is as [Timetable.Due] returned it, and no other worker is at it.
	takeSQL = `SELECT job FROM canaryq.schedules
		WHERE queue = @queue AND name = @name AND cron = @cron AND zone = @zone AND next_run_at = @due FOR UPDATE SKIP LOCKED`
	// moveOnSQL ends a tick whose last job is in cq_last.
	moveOnSQL = `UPDATE canaryq.schedules SET next_run_at = @next, ` + followSQL + `
		FROM cq_last WHERE queue = @queue AND name = @name RETURNING true`
	// enqueueSQL makes @ticks of the job in cq_taken, and yields the last one's id.
	enqueueSQL = `SELECT (canaryq.enqueue_all(to_jsonb(array_fill(job, ARRAY[@ticks::int]))))[@ticks::int]::text AS cq_id FROM cq_taken`
)

// Due returns the database's time, and the queues' schedules that were due by then.
func (t Timetable) Due(ctx context.Context, queues []string) (now time.Time, due []DueSchedule, err error) {
	err = t.DB.Batch(ctx, store.TxSettings{RefusePolicies: true}, func(b *pgx.Batch) {
		store.QueueRows(b, &due, `
			SELECT queue, name, cron, zone, next_run_at, coalesce(job ->> 'unique_key', '') <> '', octet_length(job::text),
				EXISTS (SELECT FROM canaryq.mappings m WHERE m.queue = s.queue)
			FROM canaryq.schedules s WHERE queue = ANY (@queues::text[]) AND next_run_at <= now()`,
			store.Args{"queues": queues}, pgx.RowToStructByPos[DueSchedule])
		b.Queue(`SELECT clock_timestamp()`).QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
	})
	return now, due, err
}

// Tick moves a schedule on to next, and makes the jobs of that many ticks in the
// same statement. It does nothing if another worker is or was there first.
func (t Timetable) Tick(ctx context.Context, s DueSchedule, ticks int, next time.Time) error {
	args := store.Args{"queue": s.Queue, "name": s.Name, "cron": s.Cron, "zone": s.Zone, "due": s.Next, "ticks": ticks, "next": next}
	if s.Adopted {
		return t.tickRows(ctx, s, args)
	}
	return t.DB.Unfiltered(`
		WITH cq_taken AS MATERIALIZED (`+takeSQL+`), cq_last AS MATERIALIZED (`+enqueueSQL+`), cq_moved AS (`+moveOnSQL+`)
		SELECT CASE WHEN NOT EXISTS (TABLE cq_moved) THEN canaryq.write_was_undone() END FROM cq_last`, args).Exec(ctx)
}
