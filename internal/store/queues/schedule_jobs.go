package queues

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// followSQL adds the job cq_id to those that a schedule follows. Of a backlog it keeps the oldest, which end first, and the newest.
const followSQL = `job_ids = CASE WHEN cq_id = ANY (job_ids) THEN job_ids ELSE job_ids[:19] || cq_id END`

// ScheduleJobs lists the queue's schedules that have a job to follow, or one that has died.
func ScheduleJobs(ctx context.Context, db *store.DB, queue string) ([]health.ScheduleJobs, error) {
	return store.Rows(ctx, db.SQL(`
		SELECT name, job_ids, death FROM canaryq.schedules WHERE queue = @queue AND (job_ids <> '{}' OR death IS NOT NULL)`,
		store.Args{"queue": queue}), pgx.RowToStructByPos[health.ScheduleJobs])
}

// UpdateScheduleJobs does nothing if a tick or another worker has come between, and the next check tries again.
func UpdateScheduleJobs(ctx context.Context, db *store.DB, queue string, was, next health.ScheduleJobs) error {
	death, err := json.Marshal(next.Death)
	if err != nil {
		return err
	}
	return db.SQL(`
		UPDATE canaryq.schedules SET job_ids = @ids::text[], death = nullif(@death::text, 'null')::jsonb
		WHERE (queue, name) = (SELECT queue, name FROM canaryq.schedules
			WHERE queue = @queue AND name = @name AND job_ids = @was::text[] FOR UPDATE SKIP LOCKED)`,
		store.Args{"queue": queue, "name": was.Name, "was": was.IDs, "ids": next.IDs, "death": store.Message(death)}).Exec(ctx)
}
