package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A temporalSchedule is a schedule of schema version 1, whose times a Temporal Schedule kept.
type temporalSchedule struct {
	Queue, Name, Cron, Zone string
	LastTick                *time.Time
	Now                     time.Time
}

// moveSchedules gives each such schedule its next run, which SQL cannot work
// out. It needs schema version 2, and returns what the operator must know.
func moveSchedules(ctx context.Context, tx pgx.Tx) (notes []string, err error) {
	// A tick that a policy hid would be made again, so a policy is an error.
	if err := store.ExecAll(ctx, tx, `SET LOCAL row_security = off`); err != nil {
		return nil, err
	}
	defer func() { _ = store.ExecAll(ctx, tx, `SET LOCAL row_security = on`) }() // If it fails, so does the next statement.
	rows, _ := tx.Query(ctx, `
		SELECT queue, name, cron, zone,
			(SELECT max(canaryq.tick_time(tick)) FROM canaryq.ticks
				WHERE queue = s.queue AND left(tick, -length('-2006-01-02T15:04:05Z')) = 'canaryq/' || queue || '/schedule/' || name),
			now()
		FROM canaryq.schedules s WHERE next_run_at IS NULL ORDER BY queue, name`)
	schedules, err := pgx.CollectRows(rows, pgx.RowToStructByPos[temporalSchedule])
	if err != nil {
		return nil, err
	}
	var refusals []error
	for _, s := range schedules {
		times, err := cron.FromTemporal(s.Cron, s.Zone)
		if err != nil {
			remove := text.Shell("canaryq", "schedule", "remove", "--queue", s.Queue, "--", s.Name)
			refusals = append(refusals, fmt.Errorf("schedule %q of queue %s has times that only Temporal can keep (%w): "+
				"run `%s` with the old binary, migrate, and add it again with another --cron", s.Name, s.Queue, err, remove))
			continue
		}
		next := times.Next(s.Now)
		if s.LastTick != nil {
			next = times.Resume(*s.LastTick, s.Now)
		}
		_, err = tx.Exec(ctx, `UPDATE canaryq.schedules SET cron = $3, next_run_at = $4 WHERE queue = $1 AND name = $2`,
			s.Queue, s.Name, times.String(), next)
		if err != nil {
			return nil, err
		}
		notes = append(notes, s.note(times, next))
	}
	if len(refusals) > 0 {
		return nil, fmt.Errorf("nothing was migrated:\n%w", errors.Join(refusals...))
	}
	commands, err := temporalCleanup(ctx, tx)
	return append(notes, commands...), err
}

func (s temporalSchedule) note(times cron.Schedule, next time.Time) string {
	note := fmt.Sprintf("Schedule %q of queue %s has left Temporal. Its next tick is at %s.", s.Name, s.Queue, next.Format(time.RFC3339))
	if s.LastTick == nil {
		note += " It has no tick on record: if one was due while the workers were stopped, use `canaryq schedule run`."
	}
	if times.EitherDay() {
		note += " As in Unix cron, it now runs on its days of the month and also on its days of the week. Temporal needed both to match."
	}
	return note
}

// temporalCleanup returns the commands that delete the Temporal Schedules, and end the workflows that those have started.
func temporalCleanup(ctx context.Context, tx pgx.Tx) ([]string, error) {
	var ids []string
	err := tx.QueryRow(ctx, `SELECT ARRAY(SELECT 'canaryq/' || queue || '/schedule/' || name FROM canaryq.temporal_schedules ORDER BY 1)`).
		Scan(&ids)
	if len(ids) == 0 {
		return nil, err
	}
	lines := []string{"Temporal still has Schedules, which start workflows that no worker runs. Remove them now, as this is shown once:"}
	for _, id := range ids {
		lines = append(lines, "  "+text.Shell("temporal", "schedule", "delete", "--schedule-id", id))
	}
	// One command serves all, as Temporal runs only one such batch at a time.
	started := `ExecutionStatus = "Running" AND TemporalScheduledById IN (` + strings.Join(xslices.Map(ids, strconv.Quote), ", ") + ")"
	return append(lines, "  "+text.Shell("temporal", "workflow", "terminate", "--yes", "--query", started)), nil
}
