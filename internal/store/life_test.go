package store_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
)

func TestAttemptsShareALifeAndAJobThatIsBroughtBackGetsANewOne(t *testing.T) {
	requeue := map[string]string{
		own.name:         `UPDATE {table} SET state = 'ready', finished_at = NULL WHERE id <> 0`,
		full.name:        `UPDATE {table} SET "State" = 'New', ended = NULL`,
		outbox.name:      `UPDATE {table} SET sent_at = NULL`,
		partitioned.name: `UPDATE {table} SET stage = 0`,
	}
	eachShape(t, func(t *testing.T, f *fixture) {
		job, lives := f.claimOne(), map[string]bool{"": true}
		records, err := admin.OpenRecords(t.Context(), f.db, queueName)
		require.NoError(t, err)
		for _, ending := range []store.Ending{store.Done, store.Dead, store.Done} {
			life := job.Job.Life
			require.NotContains(t, lives, life)
			lives[life] = true
			for _, again := range []store.Ending{store.Released, store.Retry} {
				require.Equal(t, recorded, f.finish(job, again, 0))
				job = f.claim(1)[0]
				require.Equal(t, life, job.Job.Life)
			}
			last := store.Outcome{Lease: job.Lease(), Ending: ending, Setbacks: store.Setbacks{Crashes: 2}}
			require.Equal(t, recorded, f.jobs.Finish(t.Context(), []store.Outcome{last})[0])
			if ending == store.Dead {
				_, err = records.Repair(t.Context(), admin.Retry, admin.Filter{State: "dead"})
				require.NoError(t, err)
			} else {
				f.sql(requeue[f.name])
			}
			job = f.claim(1)[0]
			assert.Zero(t, job.Setbacks)
		}
	})
}

func TestARowThatReplacesOneAwaitingItsRetryIsANewJob(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	first := f.claimOne()
	require.Equal(t, recorded, f.finish(first, store.Retry, 0))
	f.sql(`DELETE FROM outbox`)
	f.Exec(t, `INSERT INTO outbox (key, body) VALUES ($1, 'another')`, first.Job.ID)
	assert.NotEqual(t, first.Job.Life, f.claim(1)[0].Job.Life)
}

func TestACopyThatMissedTheClaimsGivesEachJobTheSameLife(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		lives := func(url string) map[string]string {
			f.connect(url)
			lives := map[string]string{}
			for _, job := range slices.Concat(f.claim(3), f.claim(7)) {
				lives[job.Job.ID] = job.Job.Life
			}
			return lives
		}
		f.addJobs(10)
		replica := f.Copy(t)
		first := lives(f.URL(f.worker))
		assert.Len(t, first, 10)
		assert.Equal(t, first, lives(replica.URL(f.worker)))
	})
}

func TestAJobThatIsResetByHandGetsANewLife(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	job, lives := f.claimOne(), map[string]bool{}
	for range 3 {
		lives[job.Job.Life] = true
		require.Equal(t, recorded, f.finish(job, store.Done, 0))
		f.sql(`UPDATE {table} SET state = 'ready', attempts = 0, started_at = NULL, finished_at = NULL WHERE id <> 0`)
		job = f.claim(1)[0]
	}
	assert.Len(t, lives, 3)
}

func TestAJobGetsANewLifeHoweverItEndedAndCameBack(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	records, err := admin.OpenRecords(t.Context(), f.db, queueName)
	require.NoError(t, err)
	for _, end := range []func(job store.Claimed){
		func(job store.Claimed) { f.finish(job, store.Dead, 0) },
		func(job store.Claimed) { f.Exec(t, `SELECT canaryq.finish($1, $2, '', '')`, job.Job.ID, job.Token) },
		func(job store.Claimed) { f.Exec(t, `SELECT canaryq.cancel($1)`, job.Job.ID) },
		func(job store.Claimed) {
			_, err := records.Repair(t.Context(), admin.Cancel, admin.Filter{IDs: []string{job.Job.ID}})
			require.NoError(t, err)
		},
	} {
		job := f.claimOne()
		lives := map[string]bool{job.Job.Life: true}
		for _, retries := range []bool{false, true, false, true} {
			end(job)
			f.finish(job, store.Released, 0) // Its handler has stopped.
			if retries {
				f.retry(job.Job.ID)
			}
			f.sql(`UPDATE {table} SET state = 'ready', attempts = 0, started_at = NULL, finished_at = NULL WHERE id = ` + job.Job.ID)
			job = f.claim(1)[0]
			lives[job.Job.Life] = true
		}
		assert.Len(t, lives, 5)
	}
}

func TestADebouncedJobGetsANewLifeWithEachRequestThatItTakes(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	lives := map[string]bool{}
	for _, ending := range []store.Ending{store.Retry, store.Released, store.Released, store.Retry} {
		require.Equal(t, "1", f.enqueue(jobs.Request{DebounceKey: "k"}))
		job := f.claim(1)[0]
		assert.True(t, job.First)
		lives[job.Job.Life] = true
		require.Equal(t, recorded, f.finish(job, ending, 0))
	}
	assert.Len(t, lives, 4)
}

func TestARoleWithOnlyColumnGrantsStillGivesEachLifeItsOwnName(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	f.sql(`REVOKE SELECT ON outbox FROM {worker}; GRANT SELECT (key, body, sent_at) ON outbox TO {worker}`)
	first := f.claimOne()
	require.Equal(t, recorded, f.finish(first, store.Done, 0))
	f.sql(`UPDATE outbox SET sent_at = NULL`)
	assert.NotEqual(t, first.Job.Life, f.claim(1)[0].Job.Life)
}
