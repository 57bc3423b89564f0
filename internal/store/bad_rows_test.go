package store_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

var letters = shape{
	name: "letters", table: "public.letters", done: "status = 'done'",
	create: `CREATE TABLE letters (id int PRIMARY KEY, status text NOT NULL DEFAULT 'new', tries smallint NOT NULL DEFAULT 0, body json, due timestamptz)`,
	mapping: mapping.Mapping{
		Table: mapping.Relation{Schema: "public", Name: "letters"}, ID: "id", IDType: "integer", Attempts: "tries", PayloadFormat: mapping.PayloadRow,
		Status: mapping.Status{Column: "status", Ready: []string{"new"}, Running: "busy", Done: "done", Failed: "failed"},
	},
	add: `INSERT INTO letters (id, body) SELECT generate_series(1, $1::int), $2::json`,
}

func triggerThat(does string) string {
	return `CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN ` + does + `; RETURN NEW; END$$;
		CREATE TRIGGER fault BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION fault()`
}

func TestARowThatCannotBeClaimedDelaysNoOtherAndIsNamed(t *testing.T) {
	t.Parallel()
	f := setup(t, letters)
	for name, fault := range map[string]string{
		"a constraint":                `ALTER TABLE letters ADD CONSTRAINT fault CHECK (id > 2) NOT VALID`,
		"a trigger":                   triggerThat(`IF NEW.id <= 2 THEN RAISE 'secret'; END IF`),
		"a trigger with its own code": triggerThat(`IF NEW.id <= 2 THEN RAISE 'secret' USING ERRCODE = '55000'; END IF`),
		"a trigger that discards":     triggerThat(`IF NEW.id <= 2 THEN RETURN NULL; END IF`),
		"a policy's check":            `ALTER TABLE letters ENABLE ROW LEVEL SECURITY; CREATE POLICY fault ON letters USING (true) WITH CHECK (id > 2)`,
		"a count that overflows":      `UPDATE letters SET tries = 32767 WHERE id <= 2`,
		"a payload with no jsonb":     `UPDATE letters SET body = '"secret\u0000"' WHERE id <= 2`,
	} {
		for _, limit := range []int{1, 9} {
			f.sql(`DROP FUNCTION IF EXISTS fault CASCADE; DROP POLICY IF EXISTS fault ON letters;
				ALTER TABLE letters DROP CONSTRAINT IF EXISTS fault, DISABLE ROW LEVEL SECURITY; DELETE FROM letters; DELETE FROM canaryq.leases`)
			f.addJobs(5)
			f.sql(fault)
			var ids []string
			testenv.Eventually(t, name+": the good rows are claimed", func() bool {
				for _, job := range f.claim(limit) {
					ids = append(ids, job.Job.ID)
				}
				return len(ids) >= 3
			})
			assert.ElementsMatch(t, []string{"3", "4", "5"}, ids, name)

			snapshot := f.look()
			assert.ElementsMatch(t, []string{"1", "2"}, snapshot.Refused.IDs, name)
			verdict := new(health.Troubles).Preview(health.Evidence{Now: time.Now().Add(time.Hour), Thresholds: health.Thresholds{StallAfter: time.Minute}, Snapshot: snapshot})
			assert.False(t, verdict.Healthy(), name)
			assert.Contains(t, verdict.Summary, `"1"`, name)
			assert.NotContains(t, verdict.Summary, "secret", name)
		}
	}
}

func TestARowWhoseTriggerWaitsDelaysTheOthersOnlyOnce(t *testing.T) {
	t.Parallel()
	f := setup(t, letters)
	f.addJobs(6)
	f.sql(triggerThat(`IF NEW.id = 2 OR NEW.id = 4 AND NEW.status = 'done' THEN PERFORM pg_advisory_xact_lock(13); END IF`))
	holder, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer holder.Rollback(t.Context())
	_, err = holder.Exec(t.Context(), `SELECT pg_advisory_xact_lock(13)`)
	require.NoError(t, err)

	var outcomes []store.Outcome
	testenv.Eventually(t, "the good rows are claimed", func() bool {
		for _, job := range f.claim(9) {
			outcomes = append(outcomes, store.Outcome{Lease: job.Lease()})
		}
		return len(outcomes) == 5
	})
	assert.Contains(t, f.look().Refused.IDs, "2")
	for i, result := range f.jobs.Finish(t.Context(), outcomes) {
		assert.Equal(t, outcomes[i].ID == "4", result.Alone)
	}
	assert.Equal(t, 4, f.count("{done}"))
}

func TestARowsStandingGivesItsRefusalOrItsTimeInAnyUnit(t *testing.T) {
	t.Parallel()
	s := letters
	s.create += `; ALTER TABLE letters ADD thaw bigint`
	s.mapping.RunAt, s.mapping.RunAtUnit = "thaw", mapping.Milliseconds
	f := setup(t, s)
	f.addJobs(2)
	f.sql(`UPDATE letters SET thaw = 4102444800000 WHERE id = 2; ALTER TABLE letters ADD CONSTRAINT fault CHECK (id > 1) NOT VALID`)
	require.Empty(t, f.claim(2))

	account, err := adopted.New(f.db, queueName, 0, s.mapping).Account(t.Context())
	require.NoError(t, err)
	refused, err := account.Standing(t.Context(), "1", store.KindFilter{})
	require.NoError(t, err)
	assert.Equal(t, queue.ReasonClaimsFail, refused.Reason)
	assert.Contains(t, refused.Detail, `"fault"`)
	later, err := account.Standing(t.Context(), "2", store.KindFilter{})
	require.NoError(t, err)
	assert.Equal(t, queue.ReasonNotDue, later.Reason)
	assert.Equal(t, 2100, later.DueAt.UTC().Year())
}

func TestARowThatIsMendedRunsWithAllItsAttempts(t *testing.T) {
	t.Parallel()
	s := letters
	s.mapping.Attempts = ""
	f := setup(t, s)
	f.addJobs(2)
	f.sql(triggerThat(`IF NEW.id = 1 THEN RETURN OLD; END IF; RAISE 'no'`))
	require.Empty(t, f.claim(2))
	require.Len(t, f.look().Refused.IDs, 2)

	f.sql(`DROP FUNCTION fault CASCADE; UPDATE canaryq.leases SET not_before = now()`)
	claimed := f.claim(2)
	require.Len(t, claimed, 2)
	for _, job := range claimed {
		assert.Equal(t, 1, job.Job.Attempt)
		require.Equal(t, recorded, f.finish(job, store.Retry, 0))
	}
	assert.Zero(t, f.look().Refused)
}

func TestLostWritesStopClaimsOnlyWhenNoneGoesThrough(t *testing.T) {
	t.Parallel()
	f := setup(t, letters)
	f.addJobs(20)
	f.sql(triggerThat(`IF NEW.status = 'done' AND (NEW.id % 2 = 1 OR NEW.id > 10) THEN RETURN NULL; END IF`))
	for id := 1; id <= 14; id++ {
		job := f.claim(1)[0]
		require.Equal(t, strconv.Itoa(id), job.Job.ID)
		result := f.finish(job, store.Done, 0)
		assert.Equal(t, id%2 == 1 || id > 10, result.Failure != nil, id)
		assert.Equal(t, result.Failure != nil && id < 14, result.Alone, id)
	}
}

// A claim whose snapshot is older than a lease holds the row, and then wants the lease.
func TestAnOutcomeHoldsNoLeaseWhileItWaitsForItsRow(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	job := f.claimOne()
	claim, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer claim.Rollback(t.Context())
	_, err = claim.Exec(t.Context(), `SELECT FROM outbox FOR NO KEY UPDATE`)
	require.NoError(t, err)

	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for t.Context().Err() == nil && f.finish(job, store.Done, 0) != recorded {
		}
	}()
	testenv.Eventually(t, "the outcome waits", func() bool {
		return f.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
	})
	_, err = claim.Exec(t.Context(), `SELECT FROM canaryq.leases FOR UPDATE NOWAIT`)
	assert.NoError(t, err)
	require.NoError(t, claim.Rollback(t.Context()))
	<-finished
}

func TestOldDeadRowsAreRememberedInFewBytesOrNotAtAll(t *testing.T) {
	t.Parallel()
	s := outbox
	s.create += `; ALTER TABLE outbox ADD failed_at timestamptz`
	s.mapping.FailedAt, s.mapping.Where = "failed_at", "failed_at IS NULL OR body = 'due'"
	f := setup(t, s)
	f.sql(`INSERT INTO outbox (body) VALUES ('due'), ('marked')`)
	for _, job := range f.claim(2) {
		require.Equal(t, recorded, f.finish(job, store.Dead, 0))
	}
	leasesAfter := func(keep time.Duration) []int {
		_, err := f.jobs.Pruner(store.Retention{Done: keep, Dead: keep}).Next(t.Context())
		require.NoError(t, err)
		return testenv.Scalar[[]int](t, f.Database, `SELECT ARRAY[count(*), count(errors)] FROM canaryq.leases`)
	}
	assert.Equal(t, []int{2, 2}, leasesAfter(time.Hour))
	assert.Equal(t, []int{1, 0}, leasesAfter(0))
	assert.Empty(t, f.claim(2))
}

func TestARowThatHasLeftTheScopeIsNotListedAsScheduled(t *testing.T) {
	t.Parallel()
	s := outbox
	s.mapping.Where = "body = 'ours'"
	f := setup(t, s)
	f.sql(`INSERT INTO outbox (body) VALUES ('ours'), ('ours')`)
	claimed := f.claim(2)
	for _, job := range claimed {
		require.Equal(t, recorded, f.finish(job, store.Retry, time.Hour))
	}
	f.Exec(t, `UPDATE outbox SET body = 'theirs' WHERE key = $1`, claimed[0].Job.ID)
	records, err := admin.OpenRecords(t.Context(), f.db, queueName)
	require.NoError(t, err)
	listed, err := records.List(t.Context(), admin.Filter{Limit: 9})
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, claimed[1].Job.ID, listed[0].ID)
}
