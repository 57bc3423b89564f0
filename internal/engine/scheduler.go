package engine

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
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

	mu     sync.Mutex
	states map[scheduleKey]*scheduleState // Nil unless it is running.
	// problem is why the schedules cannot be read.
	problem string
}

// A scheduleKey includes the times, so that a corrected schedule is tried at once.
type scheduleKey struct{ queue, name, cron, zone string }

// A scheduleState is kept while a schedule's statement is under way, and while it fails.
type scheduleState struct {
	busy    bool
	problem string
	backoff time.Duration
	retryAt time.Time
}

// Run ticks until ctx ends. Every tick falls on a whole second of the database's
// clock, so one look at the start of each second is enough to be punctual.
func (s *Scheduler) Run(ctx context.Context) {
	s.setStates(map[scheduleKey]*scheduleState{})
	defer s.setStates(nil)
	connections := make(chan struct{}, tickConnections)
	var running sync.WaitGroup
	defer running.Wait()
	var problem string
	for {
		var now time.Time
		var due []queues.DueSchedule
		var err error
		admitted := slices.DeleteFunc(slices.Clone(s.Queues), func(name string) bool { return !s.Admits(name) })
		if len(admitted) > 0 {
			now, due, err = s.Timetable.Due(ctx, admitted)
		}
		nextSecond := time.After(time.Second - time.Duration(now.Nanosecond()))
		problem = warnOfNew(ctx, s.Logger, "cannot read the schedules, so none ticks", problem, err)
		s.mu.Lock()
		s.problem = problem
		s.mu.Unlock()
		if err == nil {
			for _, schedule := range s.begin(due) {
				running.Go(func() {
					connections <- struct{}{}
					defer func() { <-connections }()
					s.end(ctx, schedule, s.advance(ctx, schedule, now))
				})
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-nextSecond:
		}
	}
}

func (s *Scheduler) setStates(states map[scheduleKey]*scheduleState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states = states
}

// Keeps reports whether the scheduler is making the jobs of a queue.
func (s *Scheduler) Keeps(queue string) bool {
	s.mu.Lock()
	running := s.states != nil
	s.mu.Unlock()
	return running && s.Admits(queue)
}

// Problem says what a schedule's last try ran into, in words that are safe to send.
func (s *Scheduler) Problem(queue, name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, state := range s.states {
		if key.queue == queue && key.name == name && state.problem != "" {
			return state.problem
		}
	}
	return s.problem
}

func keyOfSchedule(s queues.DueSchedule) scheduleKey {
	return scheduleKey{s.Queue, s.Name, s.Cron, s.Zone}
}

// begin returns the schedules that are neither under way nor backing off after a failure.
func (s *Scheduler) begin(due []queues.DueSchedule) []queues.DueSchedule {
	s.mu.Lock()
	defer s.mu.Unlock()
	var begun []queues.DueSchedule
	stillDue := make(map[scheduleKey]bool, len(due))
	for _, schedule := range due {
		key := keyOfSchedule(schedule)
		stillDue[key] = true
		if s.states[key] == nil {
			s.states[key] = &scheduleState{}
		}
		state := s.states[key]
		if !state.busy && !time.Now().Before(state.retryAt) {
			state.busy = true
			begun = append(begun, schedule)
		}
	}
	maps.DeleteFunc(s.states, func(key scheduleKey, state *scheduleState) bool { return !state.busy && !stillDue[key] })
	return begun
}

func (s *Scheduler) end(ctx context.Context, schedule queues.DueSchedule, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := keyOfSchedule(schedule)
	if err == nil {
		delete(s.states, key)
		return
	}
	state := s.states[key]
	logger := s.Logger.With("queue", schedule.Queue, "schedule", schedule.Name)
	state.problem = warnOfNew(ctx, logger, "cannot make a schedule's job, and will try again", state.problem, err)
	state.backoff = min(max(2*state.backoff, time.Second/2), maxTickBackoff)
	state.busy = false
	state.retryAt = time.Now().Add(state.backoff)
}

// A timesError is a stored expression that gives no next run.
type timesError struct{ error }

// advance makes the jobs that a schedule owes by now, or one batch of them.
func (s *Scheduler) advance(ctx context.Context, schedule queues.DueSchedule, now time.Time) error {
	if !s.Admits(schedule.Queue) { // It may have waited for a connection.
		return nil
	}
	times, err := cron.Parse(schedule.Cron, schedule.Zone)
	if err != nil {
		return timesError{err}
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
		return timesError{errors.New("it never comes round again")}
	}
	return s.Timetable.Tick(ctx, schedule, ticks, next)
}

// warnOfNew logs err unless it was the last problem too, and returns it as the
// last. It leaves an outage to the monitor, which is already reporting it.
func warnOfNew(ctx context.Context, logger *slog.Logger, message, last string, err error) string {
	if err == nil || ctx.Err() != nil {
		return ""
	}
	failure := store.Classify(err)
	_, unreadable := errors.AsType[timesError](err)
	if unreadable {
		failure.Detail = "its cron expression and zone give no next run: " + err.Error()
	}
	if failure.Detail != last && (unreadable || failure.Cause != queue.NoConnection) {
		logger.WarnContext(ctx, message, "error", failure.Detail)
	}
	return failure.Detail
}
