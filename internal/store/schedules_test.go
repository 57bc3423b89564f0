package store_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store/queues"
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

func (f scheduleFixture) due() queues.DueSchedule {
	_, due, err := f.timetable.Due(f.t.Context(), []string{queueName})
	require.NoError(f.t, err)
	require.Len(f.t, due, 1)
	return due[0]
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
