package store_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestAnAdoptedTablesOwnColumnsStayTrue(t *testing.T) {
	t.Parallel()
	f := setup(t, full)
	f.sql(`INSERT INTO {table} (attempts, most, queue) VALUES (2, 7, 'mail')`)
	job := f.claim(1)[0]
	assert.Equal(t, []int{3, 7}, []int{job.Job.Attempt, job.Job.MaxAttempts})
	assert.Equal(t, []string{"mail", "null"}, []string{job.Job.Kind, string(job.Job.Payload)})
	assert.Equal(t, 1, f.count(`"State" = 'Busy' AND attempts = 3 AND locker = 'w1' AND num_nulls(began, locked, touched) = 0`))

	require.Equal(t, recorded, f.finish(job, store.Retry, time.Hour))
	assert.Equal(t, 1, f.count(`"State" = 'New' AND "group" = 'it broke' AND num_nulls(locked, locker, ended) = 3
		AND (due AT TIME ZONE 'Asia/Tokyo') - now() BETWEEN '59 min' AND '1 hour'`))

	f.sql(`UPDATE {table} SET due = NULL`) // The application hurries it.
	require.Equal(t, recorded, f.finish(f.claim(1)[0], store.Dead, 0))
	assert.Equal(t, 1, f.count(`"State" = 'Bad' AND attempts = 4 AND ended IS NOT NULL`))

	f.sql(`UPDATE {table} SET "State" = 'New', ended = NULL, attempts = 0`) // And requeues it.
	assert.Equal(t, 1, f.claim(1)[0].Job.Attempt)
}

func TestZonelessTimesAreReadInTheMappingsZone(t *testing.T) {
	t.Parallel()
	f := setup(t, full)
	f.sql(`INSERT INTO {table} (queue, due, rank) VALUES ('low', (now() AT TIME ZONE 'Asia/Tokyo') - interval '2 min', 1),
		('high', (now() AT TIME ZONE 'Asia/Tokyo') - interval '1 min', 2), ('future', (now() AT TIME ZONE 'Asia/Tokyo') + interval '9 min', 3)`)
	for i, zone := range []string{"America/Los_Angeles", "Pacific/Kiritimati"} {
		f.sql(`ALTER ROLE {worker} SET timezone = '` + zone + `'`)
		f.connect(f.URL(f.worker))
		assert.Equal(t, []string{"high", "low"}[i], f.claim(1)[0].Job.Kind)
	}
	assert.Empty(t, f.claim(1))
}

func TestAWaitingTwinBlocksNoRetry(t *testing.T) {
	t.Parallel()
	f := setup(t, full)
	f.sql(`INSERT INTO {table} (token) VALUES ('same')`)
	first := f.claim(1)[0]
	f.sql(`INSERT INTO {table} (token, due) VALUES ('same', 'infinity')`)
	require.Equal(t, recorded, f.finish(first, store.Retry, 0))
	odd, err := f.jobs.Observer().OddRows(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, odd, "a row that waits as running is no orphan")

	require.True(t, f.look().HasDueScheduled)
	f.sweep()
	second := f.claim(2)
	require.Len(t, second, 1)
	assert.Equal(t, first.Job.ID, second[0].Job.ID)
	assert.Equal(t, recorded, f.finish(second[0], store.Done, 0))
}

func TestARowRequeuedInMidRunRunsAgainAfterwards(t *testing.T) {
	t.Parallel()
	f := setup(t, full)
	job := f.claimOne()
	f.sql(`UPDATE {table} SET "State" = 'New'`)
	assert.Empty(t, f.claim(1), "not while its handler may still be running")
	assert.Equal(t, store.WriteResult{Status: store.Cancelled}, f.finish(job, store.Done, 0))
	assert.Len(t, f.claim(1), 1)
}

func TestASwallowedClaimDeliversNothing(t *testing.T) {
	t.Parallel()
	for _, s := range []shape{own, full} {
		f := setup(t, s)
		f.addJobs(1)
		for _, row := range []string{"NULL", "OLD"} {
			f.sql(`CREATE OR REPLACE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN ` + row + `; END';
				CREATE OR REPLACE TRIGGER fault BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION fault()`)
			assert.Empty(t, f.claim(1))
			assert.Equal(t, queue.Counts{Due: 1}, f.look().Counts)
		}
	}
}

func TestPayloadFormats(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		format          mapping.PayloadFormat
		sqlType, stored string
		want            string
	}{
		{mapping.PayloadText, "text", `'a="b"'`, `"a=\"b\""`},
		{mapping.PayloadText, "text", `''`, `""`},
		{mapping.PayloadText, "text", `NULL`, `null`},
		{mapping.PayloadBytes, "bytea", `decode(repeat('00ff10', 20), 'hex')`, `"` + "AP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8QAP8Q" + `"`},
		{mapping.PayloadRow, "int[]", `'{1,2}'`, `{"key": "k", "body": [1, 2], "sent_at": null}`},
	} {
		s := outbox
		s.create = `CREATE TABLE outbox (key text, body ` + c.sqlType + `, sent_at timestamptz); INSERT INTO outbox VALUES ('k', ` + c.stored + `)`
		s.mapping.PayloadFormat = c.format
		assert.JSONEq(t, c.want, string(setup(t, s).claim(1)[0].Job.Payload))
	}
}

func TestTheScanFindsOddRowsAnywhereInSteps(t *testing.T) {
	t.Parallel()
	f := setup(t, partitioned)
	f.sql(`INSERT INTO parts (stage) SELECT CASE n WHEN 700 THEN 7 WHEN 701 THEN 1 WHEN 702 THEN 9 ELSE 2 END FROM generate_series(1, 3500) n`)
	observer := f.jobs.Observer()
	odd, err := observer.OddRows(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, odd, "one step is bounded")
	odd, err = observer.OddRows(t.Context(), nil)
	require.NoError(t, err)
	want := []health.OddRow{{ID: "9007199254741692", Status: "7"}, {ID: "9007199254741693", Status: "1", Orphan: true}}
	assert.ElementsMatch(t, want, odd)
	odd, err = observer.OddRows(t.Context(), []string{want[0].ID})
	require.NoError(t, err)
	assert.Equal(t, want[:1], odd, "a suspect is looked at again")

	require.NoError(t, admin.Adopt(t.Context(), f.admin, admin.Adoption{Queue: queueName, WorkerRole: f.worker, Mapping: f.mapping, RequeueRunning: true}))
	assert.Empty(t, f.claim(1), "a worker with the old mapping claims nothing")
	f.connect(f.URL(f.worker))
	f.sweep()
	assert.Equal(t, want[1].ID, f.claim(1)[0].Job.ID)
}

func TestDeadRowsThatStillLookDueHideNothing(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.addJobs(queue.CountLimit)
	f.sql(`INSERT INTO canaryq.leases (queue, job_id, attempts, not_before, dead_at) SELECT 'q', key, 1, 'infinity', '2000-01-01' FROM outbox;
		INSERT INTO outbox (body) VALUES ('secret');
		ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON outbox USING (body <> 'secret')`)
	_, err := f.jobs.Pruner(store.Retention{Done: time.Second, Dead: time.Second}).Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, queue.Counts{Hidden: 1}, f.look().Counts)
}

func TestAChangedColumnIsNamed(t *testing.T) {
	t.Parallel()
	f := setup(t, full)
	f.sql(`ALTER TABLE {table} RENAME locker TO holder`)
	_, err := f.jobs.Observer().Observe(t.Context())
	require.Error(t, err)
	assert.Equal(t, queue.SchemaChanged, store.Classify(err).Cause)
	assert.Contains(t, store.Classify(err).Detail, "locker")
}

func TestAdoptionLeavesTheTableAloneAndCanBeUndone(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(outbox.create)
	const catalogRows = `SELECT concat(xmin, relacl, relnatts, relhasindex, relhastriggers, relrowsecurity) FROM pg_class WHERE relname = 'outbox'`
	before := testenv.Scalar[string](t, f.Database, catalogRows)
	adoption := admin.Adoption{Queue: queueName, WorkerRole: f.worker, Mapping: outbox.mapping}

	f.addJobs(1)
	for _, state := range slices.DeleteFunc(jobs.States(), jobs.State.Finished) {
		f.Exec(t, `UPDATE canaryq.jobs SET state = $1 WHERE id <> 0`, state)
		require.ErrorContains(t, admin.Adopt(t.Context(), f.admin, adoption), "unfinished jobs", state)
	}
	f.sql(f.cancel)
	require.NoError(t, admin.Adopt(t.Context(), f.admin, adoption))
	assert.Equal(t, before, testenv.Scalar[string](t, f.Database, catalogRows))
	_, err := f.Admin.Exec(t.Context(), f.add, 1, "{}")
	require.ErrorContains(t, err, "works an adopted table")

	require.ErrorContains(t, admin.Unadopt(t.Context(), f.db, queueName), "use the role that ran `canaryq migrate`")
	require.NoError(t, admin.Unadopt(t.Context(), f.admin, queueName))
	assert.Zero(t, f.Count(t, `SELECT count(*) FROM pg_proc WHERE proname LIKE 'census\_%'`))
	f.addJobs(1)
}

func TestADeletedRowsAttemptsAreForgottenAndAHiddenRowsAreNot(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	prune := func() {
		_, err := f.jobs.Pruner(store.Retention{Done: time.Hour, Dead: time.Hour}).Next(t.Context())
		require.NoError(t, err)
	}
	const insert = `INSERT INTO outbox (key) VALUES ('reused')`
	f.sql(insert)
	require.Equal(t, recorded, f.finish(f.claim(1)[0], store.Dead, 0))
	f.sql(`ALTER TABLE outbox ENABLE ROW LEVEL SECURITY`)
	prune()
	f.sql(`ALTER TABLE outbox DISABLE ROW LEVEL SECURITY`)
	assert.Empty(t, f.claim(1))

	f.sql(f.cancel)
	prune()
	f.sql(insert)
	assert.Len(t, f.claim(1), 1)
}

func TestARowThatReplacesADeadOneRuns(t *testing.T) {
	t.Parallel()
	for _, format := range []mapping.PayloadFormat{mapping.PayloadText, mapping.PayloadRow} {
		s := outbox
		s.mapping.PayloadFormat = format
		f := setup(t, s)
		claimAfterPrune := func() []store.Claimed {
			_, err := f.jobs.Pruner(store.Retention{Done: time.Hour, Dead: time.Hour}).Next(t.Context())
			require.NoError(t, err)
			return f.claim(1)
		}
		f.sql(`INSERT INTO outbox (key, body) VALUES ('reused', 'old')`)
		require.Equal(t, recorded, f.finish(f.claim(1)[0], store.Dead, 0))
		f.sql(`UPDATE outbox SET body = body; ALTER TABLE outbox ADD note text`)
		assert.Empty(t, claimAfterPrune(), "the same job stays dead")

		f.sql(`DELETE FROM outbox; INSERT INTO outbox (key, body) VALUES ('reused', 'new')`)
		claimed := claimAfterPrune()
		require.Len(t, claimed, 1, format)
		assert.Equal(t, 1, claimed[0].Job.Attempt)

		require.Equal(t, recorded, f.finish(claimed[0], store.Dead, 0))
		s.mapping.Kind = "key"
		require.NoError(t, admin.Adopt(t.Context(), f.admin, admin.Adoption{Queue: queueName, WorkerRole: f.worker, Mapping: s.mapping}))
		f.connect(f.URL(f.worker))
		assert.Empty(t, claimAfterPrune(), "a new mapping revives nothing")
	}
}

func TestAColumnThatCountsFailuresCountsNoSuccess(t *testing.T) {
	t.Parallel()
	s := full
	s.mapping.CountsFailures = true
	f := setup(t, s)
	require.Equal(t, recorded, f.finish(f.claimOne(), store.Retry, 0))
	require.Equal(t, recorded, f.finish(f.claim(1)[0], store.Released, 0))
	job := f.claim(1)[0]
	assert.Equal(t, 2, job.Job.Attempt)
	require.Equal(t, recorded, f.finish(job, store.Done, 0))
	assert.Equal(t, 1, f.count("attempts = 1"))
}

func TestTextIDsAreFoundByTheirIndex(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.addJobs(20_000)
	f.sql(f.mapping.SuggestedIndex())
	assert.Len(t, f.claim(10_000), 10_000, "a scan for each job would pass the statement's time limit")
}
