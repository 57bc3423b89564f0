package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/internal/xslices"
)

const (
	// A schedule that is behind makes up this many ticks a second, with jobs of this many bytes.
	catchUpTicks = 1000
	catchUpBytes = 4 << 20
	// tickConnections is how much of the pool schedules may take from jobs.
	tickConnections = 3
	// maxTickBackoff is the longest backoff of a schedule that keeps failing.
	maxTickBackoff = 16 * time.Second
)

// A Timetable holds the schedules. [queues.Timetable] documents its methods.
type Timetable interface {
	Due(ctx context.Context, queues []string) (now time.Time, due []queues.DueSchedule, err error)
	Tick(ctx context.Context, s queues.DueSchedule, ticks int, next time.Time) error
}

// A Scheduler makes the jobs of the schedules of all of a worker's queues.
type Scheduler struct {
	Timetable Timetable
	Queues    []string
	// Admits reports whether the worker is known to have the queue's own database.
	Admits func(queue string) bool
	Logger *slog.Logger

	states     atomic.Pointer[map[queues.DueSchedule]*scheduleState] // Nil unless it is running.
	unreadable store.Problem
}

// A scheduleState lasts while one tick is due, so a corrected schedule is tried at once.
type scheduleState struct {
	busy    atomic.Bool // Its statement is under way, or it is backing off.
	backoff time.Duration
	problem store.Problem
}

// Run ticks until ctx ends. Every tick falls on a whole second of the database's
// clock, so one look at the start of each second is enough to be punctual.
func (s *Scheduler) Run(ctx context.Context) {
	s.states.Store(&map[queues.DueSchedule]*scheduleState{})
	defer s.states.Store(nil)
	connections := make(chan struct{}, tickConnections)
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		var now time.Time
		var due []queues.DueSchedule
		var err error
		admitted := xslices.Filter(s.Queues, s.Admits)
		if len(admitted) > 0 {
			now, due, err = s.Timetable.Due(ctx, admitted)
		}
		s.unreadable.Note(ctx, s.Logger, "cannot read the schedules, so none ticks", err)
		if err != nil {
			due = nil
		}
		states := map[queues.DueSchedule]*scheduleState{}
		for _, schedule := range due {
			state := cmp.Or((*s.states.Load())[schedule], &scheduleState{})
			states[schedule] = state
			if !state.busy.Swap(true) {
				running.Go(func() { s.try(ctx, schedule, state, now, connections) })
			}
		}
		s.states.Store(&states)
		wait.Sleep(ctx, time.Second-time.Duration(now.Nanosecond()))
	}
}

func (s *Scheduler) try(ctx context.Context, schedule queues.DueSchedule, state *scheduleState, now time.Time, connections chan struct{}) {
	defer state.busy.Store(false)
	connections <- struct{}{}
	err := s.advance(ctx, schedule, now)
	<-connections
	logger := s.Logger.With("queue", schedule.Queue, "schedule", schedule.Name)
	state.problem.Note(ctx, logger, "cannot make a schedule's job, and will try again", err)
	if err != nil {
		state.backoff = min(max(2*state.backoff, time.Second/2), maxTickBackoff)
		wait.Sleep(ctx, state.backoff)
	}
}

// Keeps reports whether the scheduler is making the jobs of a queue.
func (s *Scheduler) Keeps(queue string) bool { return s.states.Load() != nil && s.Admits(queue) }

// Problem says what a schedule's last try ran into, in words that are safe to send.
func (s *Scheduler) Problem(queue, name string) string {
	if states := s.states.Load(); states != nil {
		for schedule, state := range *states {
			if schedule.Queue == queue && schedule.Name == name {
				return state.problem.String()
			}
		}
	}
	return s.unreadable.String()
}

const noNextRun = "its cron expression and zone give no next run: %v"

// advance makes the jobs that a schedule owes by now, or one batch of them.
func (s *Scheduler) advance(ctx context.Context, schedule queues.DueSchedule, now time.Time) error {
	if !s.Admits(schedule.Queue) { // It may have waited for a connection.
		return nil
	}
	times, err := cron.Parse(schedule.Cron, schedule.Zone)
	if err != nil {
		return store.Unfit(noNextRun, err)
	}
	ticks := 1
	next := times.Next(schedule.Next)
	if schedule.Merges { // One job stands for every missed tick.
		next = times.Next(now)
	}
	for !next.After(now) && ticks < catchUpTicks && (ticks+1)*schedule.JobBytes <= catchUpBytes {
		ticks++
		next = times.Next(next)
	}
	if next.IsZero() {
		return store.Unfit(noNextRun, "it never comes round again")
	}
	return s.Timetable.Tick(ctx, schedule, ticks, next)
}
