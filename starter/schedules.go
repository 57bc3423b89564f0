package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// CreateSchedule makes the Temporal Schedule of a recurring job. The job itself
// is stored in PostgreSQL; `canaryq schedule add` does both.
func (q *Queue) CreateSchedule(ctx context.Context, name, cron, zone string) (firstTick time.Time, err error) {
	id := workflows.ScheduleID(q.name, name)
	_, err = q.temporal.ScheduleClient().Create(ctx, client.ScheduleOptions{
		ID:   id,
		Spec: client.ScheduleSpec{CronExpressions: []string{cron}, TimeZoneName: zone},
		// A tick that waits for a worker must not make the next one be skipped.
		Overlap: enums.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL,
		Action: &client.ScheduleWorkflowAction{
			ID: id, TaskQueue: queue.ControlTaskQueue(q.name),
			Workflow: workflows.ScheduledJob, Args: []any{workflows.ScheduledJobInput{Schedule: name}},
		},
	})
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return firstTick, fmt.Errorf("queue %s already has a schedule %s: remove it first, or choose another name", q.name, name)
	} else if err != nil {
		return firstTick, fmt.Errorf("schedule %s with cron %q: %w", name, cron, err)
	}
	if firstTick, err = q.NextTick(ctx, name); err == nil && firstTick.IsZero() {
		err = fmt.Errorf("cron %q never comes round: check its day and month", cron)
	}
	if err != nil {
		_, _ = q.DeleteSchedule(ctx, name) // Left behind, it would tick and find no job.
	}
	return firstTick, err
}

// NextTick returns when a schedule fires next; zero if it never will or Temporal has none.
func (q *Queue) NextTick(ctx context.Context, name string) (time.Time, error) {
	described, err := q.schedule(ctx, name).Describe(ctx)
	if isNotFound(err) {
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("ask Temporal for the next tick of schedule %s: %w", name, err)
	}
	if len(described.Info.NextActionTimes) == 0 {
		return time.Time{}, nil
	}
	return described.Info.NextActionTimes[0], nil
}

// DeleteSchedule reports whether there was one.
func (q *Queue) DeleteSchedule(ctx context.Context, name string) (bool, error) {
	err := q.schedule(ctx, name).Delete(ctx)
	if isNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("remove schedule %s from Temporal: %w", name, err)
	}
	return true, nil
}

func (q *Queue) schedule(ctx context.Context, name string) client.ScheduleHandle {
	return q.temporal.ScheduleClient().GetHandle(ctx, workflows.ScheduleID(q.name, name))
}
