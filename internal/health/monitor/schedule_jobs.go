package monitor

import (
	"context"
	"reflect"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store/queues"
)

// noScheduleJobsLasts spares most checks of a queue a statement, while none of its schedules has a job to follow.
const noScheduleJobsLasts = 5 * time.Second

// readScheduleJobs finds out how the jobs of schedules have ended. It stores that, as the jobs are removed in time.
func (m *Monitor) readScheduleJobs(ctx context.Context, e *health.Evidence) error {
	if len(e.Schedules) == 0 && e.Now.Sub(m.memory.schedulesAt) < min(noScheduleJobsLasts, m.StallAfter/6) {
		return nil
	}
	schedules, err := queues.ScheduleJobs(ctx, m.DB, m.Queue)
	if err != nil {
		return err
	}
	var ids []string
	for _, schedule := range schedules {
		ids = append(ids, schedule.IDs...)
	}
	fates, err := m.observer.Fates(ctx, ids)
	if err != nil {
		return err
	}
	m.memory.schedulesAt = e.Now
	for i, was := range schedules {
		schedules[i] = was.After(fates, e.Now)
		if err == nil && !reflect.DeepEqual(schedules[i], was) && m.isRemembered(m.identity) {
			err = queues.UpdateScheduleJobs(ctx, m.DB, m.Queue, was, schedules[i])
		}
	}
	e.Schedules = schedules
	return err
}
