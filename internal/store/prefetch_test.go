package store_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
)

func TestAClaimReturnsItsJobsInTheirOrder(t *testing.T) {
	t.Parallel()
	for table, fill := range map[*shape]string{
		&own:  `SELECT canaryq.enqueue('q', to_jsonb(n * 37 % 100), 'q', priority => n * 37 % 100) FROM generate_series(1, 100) n`,
		&full: `INSERT INTO {table} (body, rank) SELECT to_jsonb(n * 37 % 100), n * 37 % 100 FROM generate_series(1, 100) n`,
	} {
		f := setup(t, *table)
		f.sql(fill)
		var got []string
		for _, limit := range []string{`SELECT`, `SELECT canaryq.set_limit('q', concurrency => 1000)`} {
			f.sql(limit)
			var outlook store.Outlook
			claimed, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 50, Lease: time.Minute, Outlook: &outlook})
			require.NoError(t, err)
			assert.True(t, outlook.MayWait)
			for _, job := range claimed {
				got = append(got, string(job.Job.Payload))
			}
		}
		require.Len(t, got, 100)
		for i, payload := range got {
			require.Equal(t, strconv.Itoa(99-i), payload, table.name)
		}
	}
}

func TestJobsThatARateCountsMustStartAtOnce(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		f.addJobs(1)
		f.sql(`SELECT canaryq.set_limit('q', rate => 1000, per => '1 second')`)
		var outlook store.Outlook
		claimed, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 1, Lease: time.Minute, Outlook: &outlook})
		require.NoError(t, err)
		assert.Len(t, claimed, 1)
		assert.False(t, outlook.MayWait)
	})
}

func TestAJobThatIsGivenBackBeforeItsFirstStartCanStillExpire(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	giveBack := func(job store.Claimed) {
		outcome := store.Outcome{Lease: job.Lease(), Ending: store.Released, Delay: store.InPlace, NeverBegan: job.First}
		require.Equal(t, []store.WriteResult{recorded}, f.jobs.Finish(t.Context(), []store.Outcome{outcome}))
	}
	begun := f.claimOne()
	require.Equal(t, recorded, f.finish(begun, store.Released, 0))
	f.addJobs(1)
	for _, job := range f.claim(2) {
		giveBack(job)
	}
	f.sql(`UPDATE {table} SET expires_at = now() WHERE id <> 0`)
	claimed := f.claim(2)
	require.Len(t, claimed, 1)
	assert.Equal(t, begun.Job.ID, claimed[0].Job.ID)
	assert.Equal(t, begun.Job.Life, claimed[0].Job.Life)
}
