package store_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestWhyNamesTheTroubleBehindAJobThatLooksOrdinary(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		stall := func(cause queue.Cause) {
			verdict := queue.Verdict{State: queue.Stalled, Cause: cause, Role: f.worker, Summary: string(cause), Fix: "Mend it."}
			require.NoError(t, queues.Present(t.Context(), f.db, "w1", map[string]queues.Worker{queueName: {Verdict: verdict}}))
		}
		job := f.claimOne()
		stall(queue.NoPoller)
		assert.Contains(t, f.why(f.db, job.Job.ID).Summary, "The queue is stalled. no_poller")

		f.finish(job, store.Released, time.Hour)
		stall(queue.HandlerDown)
		assert.NotContains(t, f.why(f.db, job.Job.ID).Summary, "handler")

		f.sql(`UPDATE canaryq.jobs SET setbacks = '{"refusals": 1}' WHERE id > 0; UPDATE canaryq.leases SET setbacks = '{"refusals": 1}'`)
		answer := f.why(f.db, job.Job.ID)
		assert.Regexp(t, "turned away by its handler.* waits until .*handler_down", answer.Summary)
		assert.Equal(t, "Mend it.", answer.Fix)

		f.sql(`UPDATE canaryq.jobs SET setbacks = '{"crashes": 2}' WHERE id > 0; UPDATE canaryq.leases SET setbacks = '{"crashes": 2}'`)
		assert.Contains(t, f.why(f.db, job.Job.ID).Summary, "its worker died or froze, 2 times in a row")
	})
}

func TestAQueueWithOnlyAnOverdueScheduleIsUnserved(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.present(nil, queue.Pace{})
	f.sql(`INSERT INTO canaryq.schedules (queue, name, cron, zone, job, next_run_at) VALUES ('Q', 'n', '@daily', 'UTC', '{}', now() - interval '1 min')`)
	overview, err := explain.Queue(t.Context(), f.db, "Q")
	require.NoError(t, err)
	assert.Equal(t, queue.Unserved, overview.Cause)
	assert.Contains(t, overview.Summary, "has 1 overdue schedule, and")
	assert.Contains(t, overview.Fix, "canaryq schedule list")
	assert.NotContains(t, overview.Fix, "jobs cancel")
}

func TestWhyGivesTheFactsBehindEachReason(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	failed := f.claimOne()
	f.finish(failed, store.Retry, time.Hour)
	assert.Regexp(t, `attempt 1.*backoff.*in (1h|59m).*it broke`, f.why(f.db, failed.Job.ID).Summary)
	discreet, err := explain.Why(t.Context(), f.db, explain.Question{Queue: queueName, ID: failed.Job.ID, WithoutErrors: true})
	require.NoError(t, err)
	assert.NotContains(t, discreet.Summary+discreet.LastError, "it broke")

	f.addJobs(30)
	assert.Equal(t, queue.ReasonNoWorker, f.why(f.db, "21").Reason)
	f.present(nil, queue.Pace{Slots: 2, Busy: 2, PerSecond: 0.5})
	answer := f.why(f.admin, "21")
	assert.Equal(t, 20, answer.Place)
	assert.InDelta(t, 40, answer.ExpectedWait, 0.1)
	resting := queue.Verdict{State: queue.Working, Summary: "It rests.", Role: f.worker, Pace: queue.Pace{Slots: 100}}
	require.NoError(t, queues.Present(t.Context(), f.db, "w1", map[string]queues.Worker{queueName: {Verdict: resting}}))
	assert.Contains(t, f.why(f.admin, "21").Summary, "It rests.")

	_, releaseOlder := f.lock("3")
	holder, release := f.lock("21")
	assert.Contains(t, f.why(f.db, "21").Fix, "pg_terminate_backend("+strconv.Itoa(int(holder))+")")
	release()
	releaseOlder()

	f.sql(`SELECT canaryq.enqueue('k', queue => 'emials'); INSERT INTO canaryq.workers (queue, name, seen_at) VALUES ('emails', 'w2', now())`)
	answer = f.why(f.db, "32")
	assert.Equal(t, "emials", answer.Queue)
	assert.Contains(t, answer.Summary, "Workers serve emails")

	f.sql(`ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY tenants_only ON {table} USING (kind = 'other')`)
	assert.Contains(t, f.why(f.admin, "21").Summary, "tenants_only")
	f.sql(`ALTER TABLE canaryq.pauses ENABLE ROW LEVEL SECURITY`)
	assert.Contains(t, f.why(f.db, "21").Summary, "canaryq.pauses")

	_, err = explain.Why(t.Context(), f.admin, explain.Question{Queue: queueName, ID: "999"})
	require.ErrorContains(t, err, "there is no such job")
	_, err = explain.Why(t.Context(), f.admin, explain.Question{Queue: queueName, ID: "1; DROP"})
	require.ErrorIs(t, err, jobs.ErrNotAnID)
}

func TestWhyKnowsTheRowsOfAnAdoptedTableThatNoClaimWillTake(t *testing.T) {
	t.Parallel()
	f := setup(t, partitioned)
	f.sql(`INSERT INTO parts (id, stage) OVERRIDING SYSTEM VALUE VALUES (1, 1), (2, 7), (3, 9)`)
	assert.Equal(t, queue.ReasonOrphaned, f.why(f.db, "1").Reason)
	for _, id := range []string{"1", "2"} {
		assert.Contains(t, f.why(f.db, id).Fix, "--apply --queue "+queueName, "it can be pasted")
	}
	assert.Equal(t, queue.ReasonUnknownStatus, f.why(f.db, "2").Reason)
	assert.Equal(t, queue.ReasonFinished, f.why(f.admin, "3").Reason)
	_, err := explain.Why(t.Context(), f.db, explain.Question{Queue: queueName, ID: "x"})
	require.ErrorIs(t, err, jobs.ErrNotAnID)

	f.sql(`UPDATE canaryq.mappings SET mapping = mapping || '{"where": "id <> 4"}'`)
	_, err = explain.Why(t.Context(), f.admin, explain.Question{Queue: queueName, ID: "4"})
	require.ErrorContains(t, err, "outside the queue's scope, which is id <> 4")
}

func TestWhySaysThatAnOutcomeIsRefused(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		if f.create == "" {
			return
		}
		job := f.claimOne()
		f.present(nil, queue.Pace{})
		assert.Equal(t, queue.ReasonRunning, f.why(f.db, job.Job.ID).Reason)
		f.sql(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''no''; END';
			CREATE TRIGGER refuse BEFORE UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION refuse()`)
		require.NotNil(t, f.finish(job, store.Done, 0).Failure)
		answer := f.why(f.db, job.Job.ID)
		assert.Equal(t, queue.ReasonClaimsFail, answer.Reason)
		assert.Regexp(t, `outcome cannot be recorded.*P0001`, answer.Summary)

		f.sql(`UPDATE canaryq.leases SET token = token + 1`)
		assert.Equal(t, queue.ReasonRunning, f.why(f.db, job.Job.ID).Reason, "a later attempt has not been refused")
	})
}

func TestQueuesListsThoseWithJobsAMappingOrAWorker(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.addJobs(3)
	f.present(nil, queue.Pace{})
	f.sql(`SELECT canaryq.enqueue('k', queue => 'emials'), canaryq.enqueue('k', queue => 'later', run_at => 'infinity');
		INSERT INTO canaryq.workers (queue, name, seen_at) VALUES ('emails', 'w2', now()), ('gone', 'w3', now() - interval '1 hour')`)
	for _, db := range []*store.DB{f.db, f.admin} {
		overviews, err := explain.Queues(t.Context(), db)
		require.NoError(t, err)
		var rows []string
		for _, o := range overviews {
			rows = append(rows, o.Queue+" "+string(o.State)+" "+string(o.Cause)+" "+strconv.Itoa(o.Due))
		}
		require.Equal(t, []string{"emails idle  0", "emials no_worker unserved 1", "later no_worker  0", "q working  3"}, rows)
		assert.Equal(t, 1, *overviews[2].Scheduled)
	}
}

func TestWhyDoesNotCallARowFinishedThatIsNotOurs(t *testing.T) {
	t.Parallel()
	f := setup(t, full)
	f.addJobs(1)
	f.sql(full.cancel)
	id := testenv.Scalar[string](t, f.Database, f.expand(`SELECT id::text FROM {table}`))
	assert.Contains(t, f.why(f.db, id).Summary, `has the status "Void", which canaryq leaves alone`)
}
