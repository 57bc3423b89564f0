package queues

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store"
)

// In schema version 1 a Temporal Schedule kept each schedule's times. Ticks up to
// a schedule's taken_over_at are Temporal's, and later ones the Timetable's.

// latestTickSQL is the time of a schedule's latest tick from Temporal. That matters only
// when it is ahead of the database's clock, so the last hour's ticks are enough.
const latestTickSQL = `(SELECT max(canaryq.tick_time(tick)) FROM canaryq.ticks WHERE queue = @queue AND at > now() - interval '1 hour'
	AND left(tick, -length('-2006-01-02T15:04:05Z')) = 'canaryq/' || @queue || '/schedule/' || @name)`

// TakeOver gives a schedule of Temporal's its first next run, and reports
// whether it did. It does not if the schedule has changed or ticked meanwhile.
func (t Timetable) TakeOver(ctx context.Context, s DueSchedule, times cron.Schedule) (bool, error) {
	args := s.args()
	var at time.Time
	if err := t.DB.ScanRow(ctx, unfiltered, `SELECT greatest(now(), `+latestTickSQL+`)`, args, &at); err != nil {
		return false, err
	}
	args["at"], args["next"], args["translated"] = at, times.Next(at), times.String()
	var taken []bool
	err := t.DB.Batch(ctx, unfiltered, func(b *pgx.Batch) {
		// The lock waits for a tick that is being recorded, which only a later statement can see.
		b.Queue(`SELECT FROM canaryq.schedules WHERE `+unchangedSQL+` FOR UPDATE`, args)
		store.QueueRows(b, &taken, `
			UPDATE canaryq.schedules SET taken_over_at = @at, next_run_at = @next, cron = @translated
			WHERE `+unchangedSQL+` AND coalesce(`+latestTickSQL+` <= @at, true) RETURNING true`, args, pgx.RowTo[bool])
	})
	return err == nil && len(taken) > 0, err
}

// EnqueueTick adds the job for a tick from Temporal, and reports whether it did. It
// does not if this tick has made its job, or if a trigger finds it later than the takeover.
func EnqueueTick(ctx context.Context, db *store.DB, queue, name, tick string) (bool, error) {
	added, err := store.Collect(ctx, db, unfiltered, `
		WITH first AS (INSERT INTO canaryq.ticks (queue, tick) VALUES (@queue, @tick) ON CONFLICT DO NOTHING RETURNING queue)
		SELECT `+makeJobsSQL+` FROM first JOIN canaryq.schedules USING (queue) WHERE name = @name`,
		store.Args{"queue": queue, "name": name, "tick": tick, "ticks": 1}, pgx.RowTo[int])
	return len(added) > 0 && added[0] > 0, err
}

// A TemporalSchedule is one that has yet to be deleted from Temporal.
type TemporalSchedule struct {
	Queue, Name string
	InUse       bool
	// TakenOverAt is nil if it is in use, or if its schedule was removed and so wants no tick at all.
	TakenOverAt *time.Time
}

// TemporalSchedules lists those of the queues.
func (t Timetable) TemporalSchedules(ctx context.Context, queues []string) ([]TemporalSchedule, error) {
	return store.Collect(ctx, t.DB, unfiltered, `
		SELECT queue, name, s.name IS NOT NULL AND next_run_at IS NULL, taken_over_at
		FROM canaryq.temporal_schedules LEFT JOIN canaryq.schedules s USING (queue, name) WHERE queue = ANY (@queues::text[])`,
		store.Args{"queues": queues}, pgx.RowToStructByPos[TemporalSchedule])
}

// Forget records that Temporal no longer has the schedule.
func (t Timetable) Forget(ctx context.Context, s TemporalSchedule) error {
	return t.DB.Exec(ctx, unfiltered, `DELETE FROM canaryq.temporal_schedules WHERE queue = @queue AND name = @name`,
		store.Args{"queue": s.Queue, "name": s.Name})
}
