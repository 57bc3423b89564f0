package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
)

func successes(claimed []store.Claimed) (outcomes []store.Outcome) {
	for _, job := range claimed {
		outcomes = append(outcomes, store.Outcome{Lease: job.Lease(), Row: job.Row})
	}
	return outcomes
}

// keepFinishing offers the outcomes again until all are recorded, as the engine does.
func (f *fixture) keepFinishing(outcomes []store.Outcome) {
	f.t.Helper()
	testenv.Eventually(f.t, "every outcome is recorded", func() bool {
		var refused []store.Outcome
		for i, result := range f.jobs.Finish(f.t.Context(), outcomes) {
			if result.Failure != nil {
				refused = append(refused, outcomes[i])
			}
		}
		outcomes = refused
		return len(outcomes) == 0
	})
}

func TestATriggerThatStallsOnOneOutcomeHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := setup(t, letters)
	f.addJobs(4)
	outcomes := successes(f.claim(4))
	// The row stalls while the lock is held, and counts the times that it is given the usual limits beside other rows.
	f.sql(`CREATE SEQUENCE long_waits; GRANT USAGE ON long_waits TO {worker};` + triggerThat(`IF NEW.id = 2 THEN
		IF current_setting('statement_timeout') = '8s' AND (SELECT count(*) FROM public.letters WHERE status = 'done' AND xmin <> xid(pg_current_xact_id())) < 3 THEN
			PERFORM nextval('public.long_waits');
		END IF;
		WHILE NOT pg_try_advisory_xact_lock(13) LOOP PERFORM pg_sleep(0.01); END LOOP;
	END IF`))
	holder, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer holder.Rollback(t.Context())
	_, err = holder.Exec(t.Context(), `SELECT pg_advisory_xact_lock(13)`)
	require.NoError(t, err)

	for i, result := range f.jobs.Finish(t.Context(), outcomes) {
		assert.Equal(t, outcomes[i].ID == "2", result.Alone)
	}
	assert.Equal(t, 3, f.count("{done}"))
	assert.Zero(t, f.Count(t, `SELECT count(*) FROM long_waits WHERE is_called`))

	require.NoError(t, holder.Rollback(t.Context()))
	f.keepFinishing(outcomes)
	assert.Equal(t, 4, f.count("{done}"))
}

func TestATriggerThatIsOnlySlowLosesNoOutcome(t *testing.T) {
	t.Parallel()
	f := setup(t, letters)
	f.addJobs(2)
	f.sql(triggerThat(`IF NEW.status = 'done' THEN PERFORM pg_sleep(0.55); END IF`))
	f.keepFinishing(successes(f.claim(1)))
	assert.Equal(t, recorded, f.finish(f.claim(1)[0], store.Done, 0), "the table is now known to be slow")
	assert.Equal(t, 2, f.count("{done}"))
}

func TestASuccessIsNotRecordedIfItsLeaseIsTakenWhileItWaitsForItsRow(t *testing.T) {
	t.Parallel()
	f := setup(t, letters)
	f.addJobs(2)
	outcomes := successes(f.claim(2))
	f.connect(f.URL(f.worker)) // A worker that has not claimed waits for as long as usual.
	rival, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer rival.Rollback(t.Context())
	_, err = rival.Exec(t.Context(), `UPDATE letters SET tries = 2 WHERE id = 1; UPDATE canaryq.leases SET token = 7 WHERE job_id = '1'`)
	require.NoError(t, err)

	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for t.Context().Err() == nil && f.jobs.Finish(t.Context(), outcomes)[0].Status != store.Lost {
		}
	}()
	testenv.Eventually(t, "the outcome waits", func() bool {
		return f.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
	})
	require.NoError(t, rival.Commit(t.Context()))
	testenv.Eventually(t, "the outcome is found to be too late", func() bool { return wait.Fired(finished) })
	assert.Equal(t, 1, f.count("{done} AND id = 2"))
	assert.Equal(t, 1, f.count("status = 'busy' AND id = 1"))
	assert.Equal(t, 1, f.Count(t, `SELECT count(*) FROM canaryq.leases WHERE token = 7`))
}
