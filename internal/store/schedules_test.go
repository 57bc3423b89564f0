package store_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// A scheduleFixture handles the schedule "s", whose jobs are of kind "x".
type scheduleFixture struct {
	*fixture
	timetable queues.Timetable
}

func setupSchedules(t *testing.T) scheduleFixture {
	t.Helper()
	t.Parallel()
	f := setup(t, own)
	return scheduleFixture{f, queues.Timetable{DB: f.db}}
}

func (f scheduleFixture) times(expression string) cron.Schedule {
	times, err := cron.Parse(expression, "UTC")
	require.NoError(f.t, err)
	return times
}

func (f scheduleFixture) save(expression string) queues.Schedule {
	saved, _, err := queues.SaveSchedule(f.t.Context(), f.db, "s", f.times(expression), jobs.Request{Kind: "x", Queue: queueName}, nil)
	require.NoError(f.t, err)
	return saved
}

// migrated leaves the schedule as the migration from version 1 does.
func (f scheduleFixture) migrated() {
	f.save("@every 1s")
	f.sql(`UPDATE canaryq.schedules SET next_run_at = NULL; INSERT INTO canaryq.temporal_schedules VALUES ('q', 's')`)
}

func (f scheduleFixture) due() queues.DueSchedule {
	_, due, err := f.timetable.Due(f.t.Context(), []string{queueName})
	require.NoError(f.t, err)
	require.Len(f.t, due, 1)
	return due[0]
}

func tickID(at time.Time) string { return "canaryq/q/schedule/s-" + at.UTC().Format(time.RFC3339) }

func (f scheduleFixture) temporalTick(at time.Time) bool {
	added, err := queues.EnqueueTick(f.t.Context(), f.db, queueName, "s", tickID(at))
	require.NoError(f.t, err)
	return added
}

func (f scheduleFixture) takeOver(due queues.DueSchedule) bool {
	taken, err := f.timetable.TakeOver(f.t.Context(), due, f.times("@every 1s"))
	assert.NoError(f.t, err)
	return taken
}

func (f scheduleFixture) temporalSchedule() queues.TemporalSchedule {
	left, err := f.timetable.TemporalSchedules(f.t.Context(), []string{queueName})
	require.NoError(f.t, err)
	require.Len(f.t, left, 1)
	return left[0]
}

func TestRacingWorkersMakeATicksJobsOnce(t *testing.T) {
	f := setupSchedules(t)
	f.save("@yearly")
	f.sql(`UPDATE canaryq.schedules SET next_run_at = now() - interval '1 day'`)
	for round := range 10 {
		due := f.due()
		var workers sync.WaitGroup
		for range 6 {
			workers.Go(func() { assert.NoError(t, f.timetable.Tick(t.Context(), due, 3, due.Next.Add(time.Second))) })
		}
		workers.Wait()
		require.Equal(t, 3*(round+1), f.count("kind = 'x'"))
	}
}

func TestATickWhoseJobIsRefusedStaysDue(t *testing.T) {
	f := setupSchedules(t)
	f.save("@yearly")
	f.sql(`UPDATE canaryq.schedules SET next_run_at = now(); ALTER TABLE canaryq.jobs ADD CHECK (kind <> 'x')`)
	due := f.due()
	require.Error(t, f.timetable.Tick(t.Context(), due, 1, due.Next.Add(time.Hour)))
	assert.Equal(t, due, f.due())
}

func TestAddingAScheduleAgainKeepsItsNextRunUnlessItsTimesChange(t *testing.T) {
	f := setupSchedules(t)
	f.save("@yearly")
	f.sql(`UPDATE canaryq.schedules SET next_run_at = now() - interval '1 day'`)
	due := f.due()
	assert.Equal(t, due.Next, f.save(" @YEARLY").Next)
	assert.True(t, f.save("@monthly").Next.After(time.Now()))
	require.NoError(t, f.timetable.Tick(t.Context(), due, 1, time.Now()))
	assert.Zero(t, f.count("kind = 'x'"), "a tick that was read before the change")
}

func TestATakeoverSplitsTheTicksWithTemporal(t *testing.T) {
	f := setupSchedules(t)
	f.migrated()
	ahead := time.Now().Add(time.Hour).Truncate(time.Second) // Temporal's clock may be ahead.
	assert.True(t, f.temporalTick(ahead))
	assert.False(t, f.temporalTick(ahead), "a retry")
	assert.True(t, f.temporalSchedule().InUse)

	due := f.due()
	require.True(t, f.takeOver(due))
	assert.False(t, f.takeOver(due), "a second worker")
	assert.WithinDuration(t, ahead, *f.temporalSchedule().TakenOverAt, 0)
	assert.WithinDuration(t, ahead.Add(time.Second), *f.save("@every 1s").Next, 0)
	assert.False(t, f.temporalTick(ahead.Add(time.Second)))
	assert.True(t, f.temporalTick(ahead.Add(-time.Second)), "an earlier tick that comes late")
	assert.Equal(t, 2, f.count("kind = 'x'"))
}

func TestATakeoverDoesNotPassATickThatIsBeingRecorded(t *testing.T) {
	f := setupSchedules(t)
	f.migrated()
	due := f.due()
	tx, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	_, err = tx.Exec(t.Context(), `INSERT INTO canaryq.ticks VALUES ('q', $1)`, tickID(time.Now().Add(time.Hour)))
	require.NoError(t, err)
	taken := make(chan bool, 1)
	go func() {
		ok, _ := f.timetable.TakeOver(t.Context(), due, f.times("@every 1s")) // On a busy machine the lock times out.
		taken <- ok
	}()
	testenv.Eventually(t, "the takeover waits", func() bool {
		return len(taken) > 0 || f.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
	})
	require.NoError(t, tx.Commit(t.Context()))
	assert.False(t, <-taken)
	assert.True(t, f.takeOver(due))
}

func TestAScheduleThatIsChangedBeforeItsTakeover(t *testing.T) {
	f := setupSchedules(t)
	f.migrated()
	before, after := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	assert.Nil(t, f.save("@every 1s").Next, "with the same times it stays with the workers of version 1")

	due := f.due()
	assert.NotNil(t, f.save("@yearly").Next)
	assert.False(t, f.takeOver(due))
	assert.True(t, f.temporalTick(before))
	assert.False(t, f.temporalTick(after))

	_, err := queues.DeleteSchedule(t.Context(), f.db, queueName, "s")
	require.NoError(t, err)
	unwanted := queues.TemporalSchedule{Queue: queueName, Name: "s"}
	assert.Equal(t, unwanted, f.temporalSchedule())
	f.save("@every 1s")
	assert.Equal(t, unwanted, f.temporalSchedule())
	assert.False(t, f.temporalTick(before.Add(time.Second)), "a new schedule takes no tick from Temporal")
}
