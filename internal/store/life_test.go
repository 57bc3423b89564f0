package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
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
			last := store.Outcome{Lease: job.Lease(), Ending: ending, Setbacks: store.Setbacks{Killer: true}}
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
