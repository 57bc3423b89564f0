package engine

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/store/queues"
)

// databaseAhead is how far the fake database's clock is from the worker's.
const databaseAhead = 300 * time.Millisecond

// A fakeTimetable refuses the schedule named "locked" after a wait, as a lock timeout does.
type fakeTimetable struct {
	mu        sync.Mutex
	schedules []queues.DueSchedule
	looks     int
	batches   map[string][]int
	latest    time.Duration // The longest that a tick came after its time.
	log       strings.Builder
}

func (f *fakeTimetable) Due(_ context.Context, names []string) (time.Time, []queues.DueSchedule, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.looks++
	now := time.Now().Add(databaseAhead)
	return now, slices.DeleteFunc(slices.Clone(f.schedules), func(s queues.DueSchedule) bool {
		return !slices.Contains(names, s.Queue) || s.Next.After(now)
	}), nil
}

func (f *fakeTimetable) Tick(_ context.Context, s queues.DueSchedule, ticks int, next time.Time) error {
	if s.Name == "locked" {
		time.Sleep(2 * time.Second)
		return &pgconn.PgError{Code: "55P03", Message: "lock timeout"}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.schedules[slices.Index(f.schedules, s)].Next = next
	f.batches[s.Name] = append(f.batches[s.Name], ticks)
	f.latest = max(f.latest, time.Now().Add(databaseAhead).Sub(s.Next))
	return nil
}

// runScheduler runs for d, from midnight by the worker's clock.
func runScheduler(t *testing.T, d time.Duration, admits func(string) bool, schedules ...queues.DueSchedule) *fakeTimetable {
	t.Helper()
	f := &fakeTimetable{schedules: schedules, batches: map[string][]int{}}
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	scheduler := Scheduler{Timetable: f, Queues: []string{"q", "other"}, Admits: admits, Logger: slog.New(slog.NewTextHandler(&f.log, nil))}
	scheduler.Run(ctx)
	return f
}

func admitAll(string) bool { return true }

func dueIn(d time.Duration, name, expression string) queues.DueSchedule {
	return queues.DueSchedule{Queue: "q", Name: name, Cron: expression, Zone: "UTC", Next: time.Now().Add(d)}
}

func TestTicksArePunctualBesideBadSchedulesWithOneLookASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := runScheduler(t, time.Minute, admitAll,
			dueIn(0, "locked", "@every 1s"), dueIn(0, "garbled", "61 * * * *"), dueIn(time.Second, "good", "@every 1s"))
		assert.Equal(t, map[string][]int{"good": slices.Repeat([]int{1}, 60)}, f.batches)
		assert.Zero(t, f.latest)
		assert.Equal(t, 61, f.looks)
		assert.Equal(t, 1, strings.Count(f.log.String(), "schedule=locked"))
		assert.Equal(t, 1, strings.Count(f.log.String(), "schedule=garbled"))
	})
}

func TestMissedTicksAreMadeUpInBoundedBatches(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		large, unique := dueIn(-9*time.Minute, "large", "* * * * *"), dueIn(-2499*time.Minute, "unique", "* * * * *")
		large.JobBytes, unique.Merges = 1<<20, true
		f := runScheduler(t, 10*time.Second, admitAll, dueIn(-2499*time.Minute, "small", "* * * * *"), large, unique)
		assert.Equal(t, map[string][]int{"small": {1000, 1000, 500}, "large": {4, 4, 2}, "unique": {1}}, f.batches)
	})
}

func TestAWorkerTakesNoTickUntilItIsAdmitted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var admitted atomic.Bool
		time.AfterFunc(4500*time.Millisecond, func() { admitted.Store(true) })
		never := dueIn(0, "never", "@every 1s")
		never.Queue = "other"
		f := runScheduler(t, 6*time.Second, func(queue string) bool { return queue == "q" && admitted.Load() },
			dueIn(0, "late", "@every 1s"), never)
		assert.Equal(t, map[string][]int{"late": {6, 1}}, f.batches)
	})
}

func TestAScheduleHasAProblemUntilItIsCorrected(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fakeTimetable{schedules: []queues.DueSchedule{dueIn(0, "digest", "61 * * * *")}, batches: map[string][]int{}}
		scheduler := Scheduler{Timetable: f, Queues: []string{"q"}, Admits: admitAll, Logger: slog.New(slog.DiscardHandler)}
		assert.False(t, scheduler.Keeps("q"))
		go scheduler.Run(t.Context())
		pass(time.Minute)
		assert.True(t, scheduler.Keeps("q"))
		assert.Contains(t, scheduler.Problem("q", "digest"), "give no next run")
		assert.Empty(t, scheduler.Problem("q", "another"))

		f.mu.Lock()
		f.schedules[0].Cron = "@daily"
		f.mu.Unlock()
		pass(time.Second)
		assert.Empty(t, scheduler.Problem("q", "digest"))
		assert.Equal(t, []int{1}, f.batches["digest"], "it does not wait out its backoff")
	})
}
