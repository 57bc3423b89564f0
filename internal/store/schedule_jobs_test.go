package store_test

import (
	"cmp"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A stillEngine leaves the claims to the test.
type stillEngine struct{}

func (stillEngine) Work() health.Work      { return health.Work{} }
func (stillEngine) Handles(string) bool    { return true }
func (stillEngine) Notice(health.Snapshot) {}

func withSchedule(f *fixture) scheduleFixture {
	s := scheduleFixture{f, queues.Timetable{DB: f.db}}
	if f.create != "" {
		f.sql(`GRANT INSERT ON {table} TO {worker}`)
	}
	require.NoError(f.t, s.saveRow(jobs.Request{}, nil))
	return s
}

// tick makes the schedule's job, and claims it.
func (f scheduleFixture) tick() store.Claimed {
	f.sql(`UPDATE canaryq.schedules SET next_run_at = now()`)
	require.NoError(f.t, f.timetable.Tick(f.t.Context(), f.due(), 1, time.Now().Add(time.Hour)))
	return f.next()
}

func (f scheduleFixture) next() store.Claimed {
	f.t.Helper()
	claimed := f.claim(1)
	require.Len(f.t, claimed, 1)
	return claimed[0]
}

// verdict is that of a worker that has just started, and has no grace period.
func (f scheduleFixture) verdict() queue.Verdict {
	options := monitor.Options{DB: f.db, Queue: queueName, Engine: stillEngine{}, Logger: slog.New(slog.DiscardHandler)}
	options.Expected = func(found queue.Identity) queue.Identity { return found }
	return monitor.New(options).Check(f.t.Context())
}

func (f scheduleFixture) assertHealthy(why string) {
	f.t.Helper()
	verdict := f.verdict()
	assert.True(f.t, verdict.Healthy(), "%s: %s", why, verdict.Summary)
}

func (f scheduleFixture) assertWarned(why string) {
	f.t.Helper()
	verdict := f.verdict()
	assert.Equal(f.t, queue.ScheduleFailed, verdict.Cause, "%s: %s", why, verdict.Summary)
	assert.True(f.t, verdict.Alarming() && verdict.Warning(), why)
}

func TestASchedulesDeadJobIsAWarningUntilOneOfItsJobsSucceeds(t *testing.T) {
	eachShape(t, func(t *testing.T, table *fixture) {
		f := withSchedule(table)
		job := f.tick()
		f.finish(f.claimOne(), store.Dead, 0)
		f.assertHealthy("the job that died is not the schedule's")
		f.finish(job, store.Retry, 0)
		f.assertHealthy("it will be tried again")

		f.finish(f.next(), store.Dead, 0)
		f.assertWarned("its job has died")
		assert.Contains(t, f.verdict().Summary, `"s"`)
		f.finish(f.claimOne(), store.Done, 0)
		f.assertWarned("the job that succeeded is not the schedule's")
		require.NoError(t, f.saveRow(jobs.Request{}, nil))
		next := f.tick()
		f.assertWarned("neither a deploy nor a job that runs is proof")
		f.finish(next, store.Done, 0)
		f.assertHealthy("its next job has succeeded")
	})
}

func TestARetryOfASchedulesDeadJobEndsTheWarningOnlyBySucceeding(t *testing.T) {
	eachShape(t, func(t *testing.T, table *fixture) {
		f := withSchedule(table)
		job := f.tick()
		for range 2 {
			f.finish(job, store.Dead, 0)
			f.assertWarned("it is dead")
			f.retry(job.Job.ID)
			f.assertWarned("it waits")
			job = f.next()
		}
		f.finish(job, store.Done, 0)
		f.assertHealthy("it is done")
	})
}

func TestASchedulesJobThatIsCancelledOrRemovedIsNeitherDeathNorProof(t *testing.T) {
	eachShape(t, func(t *testing.T, table *fixture) {
		f := withSchedule(table)
		f.tick()
		f.sql(f.cancel)
		f.assertHealthy("it was cancelled")

		f.sql(`UPDATE canaryq.schedules SET next_run_at = now() + interval '1 hour'`)
		f.succeeds(queues.RunSchedule(t.Context(), f.admin, queueName, "s"))
		f.finish(f.next(), store.Dead, 0)
		f.assertWarned("a job that was run by hand has died")
		f.tick()
		f.sql(`DELETE FROM {table} WHERE ` + cmp.Or(f.mapping.ID, "id") + `::text <> '0'`)
		f.assertWarned("nothing has succeeded")

		require.NoError(t, queues.DeleteSchedule(t.Context(), f.db, queueName, "s"))
		f.assertHealthy("the schedule is gone")
	})
}

func TestInATableThatDeletesItsDoneRowsOnlyARowThatIsGoneIsProof(t *testing.T) {
	t.Parallel()
	s := outbox
	s.mapping.DeleteWhenDone = true
	s.create += `; GRANT DELETE ON outbox TO PUBLIC`
	f := withSchedule(setup(t, s))
	f.finish(f.tick(), store.Dead, 0)
	f.assertWarned("its job has died")

	job := f.tick()
	f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY`)
	f.verdict()
	f.sql(`ALTER TABLE {table} DISABLE ROW LEVEL SECURITY`)
	f.assertWarned("the row was only hidden")
	f.finish(job, store.Done, 0)
	f.assertHealthy("the row is gone")
}

func TestASchedulesJobsInATableThatTheQueueHasLeftAreForgotten(t *testing.T) {
	t.Parallel()
	f := withSchedule(setup(t, outbox))
	f.tick()
	f.sql(partitioned.create + `; GRANT ALL ON parts TO {worker}`)
	require.NoError(t, admin.Adopt(t.Context(), f.admin, admin.Adoption{Queue: queueName, WorkerRole: f.worker, Mapping: partitioned.mapping}))
	f.assertHealthy("the old ids do not fit the new table")
}

func TestAScheduleFollowsABoundedNumberOfJobs(t *testing.T) {
	f := withSchedule(setupSchedules(t).fixture)
	first := f.tick()
	for range 30 {
		f.tick()
	}
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.schedules WHERE cardinality(job_ids) = 20`))
	f.finish(first, store.Dead, 0)
	f.assertWarned("the oldest is still followed")
}

func TestATickThatCannotMoveItsScheduleOnMakesNoJob(t *testing.T) {
	eachShape(t, func(t *testing.T, table *fixture) {
		f := withSchedule(table)
		f.sql(`CREATE FUNCTION discard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
			CREATE TRIGGER discard BEFORE UPDATE ON canaryq.schedules FOR EACH ROW EXECUTE FUNCTION discard()`)
		require.Error(t, f.timetable.Tick(t.Context(), f.due(), 1, time.Now().Add(time.Hour)))
		assert.Empty(t, f.claim(1))
	})
}
