package store_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestSetbacksFollowAJob(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		job, setbacks := f.claimOne(), store.Setbacks{Crashes: 2, FirstRefused: 1<<62 + 1}
		runAt := `SELECT concat(to_jsonb(job) ->> 'run_at', to_jsonb(job) ->> 'due') FROM ` + f.table + ` job WHERE coalesce(to_jsonb(job) ->> 'id', '') <> '0'`
		before := testenv.Scalar[string](t, f.Database, runAt)
		require.Equal(t, recorded, f.jobs.Finish(t.Context(), []store.Outcome{{Lease: job.Lease(), Ending: store.Released, Delay: store.InPlace, Setbacks: setbacks}})[0])
		again := f.claimFor(1, time.Millisecond)[0]
		assert.Equal(t, before, testenv.Scalar[string](t, f.Database, runAt), "it kept its place")
		assert.Equal(t, setbacks, again.Setbacks)

		setbacks.Crashes = 3
		for lease, isHeld := range map[store.Lease]bool{job.Lease(): false, again.Lease(): true} {
			counted, err := f.jobs.SetCrashes(t.Context(), lease, setbacks.Crashes)
			require.NoError(t, err)
			assert.Equal(t, isHeld, counted)
		}
		testenv.Eventually(t, "the lease expires", func() bool { return len(f.sweep()) == 1 })
		assert.Equal(t, setbacks, f.sweep()[0].Setbacks)

		require.Equal(t, recorded, f.jobs.Finish(t.Context(), []store.Outcome{{Lease: again.Lease(), Ending: store.Retry}})[0])
		last := f.claim(1)[0]
		assert.Equal(t, 2, last.Job.Attempt)
		assert.Zero(t, last.Setbacks)
	})
}

func TestALargePayloadIsLeftByTheClaimAndLoadedOnlyIfItFits(t *testing.T) {
	eachShape(t, func(t *testing.T, f *fixture) {
		large := `"` + strings.Repeat("é", 5000) + `"` // It is stored in far fewer bytes.
		f.Exec(t, f.add, 1, large)
		claim := func(inline int) store.Claimed {
			claimed, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 1, Lease: time.Minute, Inline: inline})
			require.NoError(t, err)
			require.Len(t, claimed, 1)
			return claimed[0]
		}
		load := func(job store.Claimed, most int) store.Claimed {
			loaded, err := f.jobs.Load(t.Context(), []store.Claimed{job}, most)
			require.NoError(t, err)
			return loaded[0]
		}
		whole := claim(len(large))
		assert.Equal(t, large, string(whole.Job.Payload))
		job := whole
		for _, inline := range []int{10, 1000, len(large) - 1} {
			require.Equal(t, recorded, f.finish(job, store.Released, 0))
			job = claim(inline)
			assert.True(t, job.Unloaded)
			assert.Empty(t, job.Job.Payload)
		}

		measured := load(job, len(large)-1)
		assert.True(t, measured.Unloaded)
		assert.Equal(t, len(large), measured.Size)
		assert.Equal(t, whole.Job, load(measured, len(large)).Job)
		f.sql(f.cancel)
		gone := load(measured, len(large))
		assert.True(t, gone.Unloaded)
		assert.Zero(t, gone.Size)
	})
}
