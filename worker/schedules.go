package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/workflows"
)

// retireLimit bounds the calls about one Temporal Schedule.
const retireLimit = 10 * time.Second

// runSchedules makes the jobs of all the queues' schedules, until ctx ends.
func (p *process) runSchedules(ctx context.Context) {
	timetable := queues.Timetable{DB: p.db}
	var retiring sync.WaitGroup
	defer retiring.Wait()
	retiring.Go(func() { p.retireTemporalSchedules(ctx, timetable) })
	p.scheduler.Run(ctx)
}

// ticks returns the activity that [workflows.ScheduledJob] calls.
func (p *process) ticks(queue string) *activities.Ticks {
	return &activities.Ticks{Queue: queue, DB: p.db, Admitted: func() bool { return p.admits(queue) }}
}

// retireTemporalSchedules deletes the first release's Temporal Schedules once PostgreSQL
// has taken over from them. Nothing makes new ones, so it returns when none is left.
func (p *process) retireTemporalSchedules(ctx context.Context, timetable queues.Timetable) {
	warned := map[string]bool{}
	for pause := time.Second; wait.Sleep(ctx, pause); pause = min(pause+time.Second, 30*time.Second) {
		left, err := timetable.TemporalSchedules(ctx, p.config.Queues)
		if err == nil && len(left) == 0 {
			return
		}
		for _, schedule := range left {
			if schedule.InUse || !p.admits(schedule.Queue) {
				continue
			}
			id := workflows.ScheduleID(schedule.Queue, schedule.Name)
			gone, err := p.retire(ctx, id, schedule.TakenOverAt)
			if gone {
				store.WarnOfRefusal(p.logger, "cannot record that a Temporal Schedule is deleted", timetable.Forget(ctx, schedule))
			} else if err != nil && ctx.Err() == nil && !warned[id] {
				warned[id] = true
				p.logger.Warn("cannot delete a Temporal Schedule that is no longer needed, and will try again", "id", id, "error", err)
			}
		}
	}
}

// retire deletes a Temporal Schedule unless it still owes a tick, and reports whether it is gone.
func (p *process) retire(ctx context.Context, id string, takenOverAt *time.Time) (gone bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, retireLimit)
	defer cancel()
	var owes bool
	if takenOverAt != nil {
		owes, err = p.owesTick(ctx, id, *takenOverAt)
	}
	if err == nil && !owes {
		err = p.temporal.ScheduleClient().GetHandle(ctx, id).Delete(ctx)
	}
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return true, nil
	}
	return err == nil && !owes, err
}

// owesTick reports whether a Temporal Schedule has yet to start a tick from no
// later than until. After an outage it has many, though its next times lie ahead.
func (p *process) owesTick(ctx context.Context, id string, until time.Time) (bool, error) {
	service := p.temporal.WorkflowService()
	described, err := service.DescribeSchedule(ctx, &workflowservice.DescribeScheduleRequest{Namespace: p.namespace, ScheduleId: id})
	if err != nil || described.GetSchedule().GetState().GetPaused() {
		return false, err
	}
	if described.GetInfo().GetBufferSize() > 0 {
		return true, nil
	}
	started := described.GetInfo().GetCreateTime().AsTime()
	for _, action := range described.GetInfo().GetRecentActions() {
		if at := action.GetScheduleTime().AsTime(); at.After(started) {
			started = at
		}
	}
	if !started.Before(until) {
		return false, nil
	}
	matching, err := service.ListScheduleMatchingTimes(ctx, &workflowservice.ListScheduleMatchingTimesRequest{
		Namespace: p.namespace, ScheduleId: id, StartTime: timestamppb.New(started), EndTime: timestamppb.New(until),
	})
	return slices.ContainsFunc(matching.GetStartTime(), func(at *timestamppb.Timestamp) bool { return at.AsTime().After(started) }), err
}
