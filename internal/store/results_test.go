package store_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

func TestAResultThatCannotBeKeptLeavesItsJobDoneAndSaysSo(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	largest := `"` + strings.Repeat("x", jobs.MaxResult-2) + `"`
	texts := []string{`{"a": 1}`, `"\u0000"`, `1e999999`, `"x` + largest[1:], largest + "\n", `null`, ``}
	f.addJobs(len(texts) + 40)
	var outcomes []store.Outcome
	for i, job := range f.claim(100) {
		outcomes = append(outcomes, store.Outcome{Lease: job.Lease(), Row: job.Row, Result: jobctx.FromText([]byte(texts[min(i, len(texts)-1)]))})
	}
	for i, written := range f.jobs.Finish(t.Context(), outcomes) {
		status, err := jobs.Get(t.Context(), f.Admin, outcomes[i].ID)
		require.NoError(t, err)
		assert.Equal(t, jobs.Done, status.State)
		assert.Equal(t, written.Note, status.Note)
		if dropped := i >= 1 && i <= 3; dropped {
			assert.Contains(t, status.Note, "The result was dropped")
			assert.Contains(t, f.why(f.admin, status.ID).Summary, status.Note)
			assert.Nil(t, status.Result)
		} else {
			assert.Equal(t, strings.TrimSpace(texts[min(i, len(texts)-1)]), string(status.Result), i)
		}
	}
}

func TestACheckpointGoesToTheNextAttemptOnlyFromTheLeasesHolder(t *testing.T) {
	eachShape(t, checkpoints)
}

func checkpoints(t *testing.T, f *fixture) {
	first, other := f.claimOne(), f.claimOne()
	saved, err := f.jobs.SaveCheckpoint(t.Context(), first, json.RawMessage(`{"page": 3}`))
	require.NoError(t, err)
	require.True(t, saved)
	require.Error(t, f.jobs.SaveProgress(t.Context(), []store.Lease{other.Lease(), first.Lease()}, []json.RawMessage{[]byte(`"\u0000"`), []byte(`0.5`)}))
	const both = `SELECT count(*) FROM (SELECT progress, checkpoint FROM canaryq.jobs UNION ALL SELECT progress, checkpoint FROM canaryq.leases) said WHERE `
	assert.Equal(t, 1, f.Count(t, both+`progress = '0.5'`))

	f.finish(first, store.Retry, 0)
	claimed := f.claim(1)
	require.True(t, claimed[0].Unloaded)
	second := f.load(claimed)[0]
	assert.JSONEq(t, `{"page": 3}`, string(second.Job.Checkpoint))
	saved, err = f.jobs.SaveCheckpoint(t.Context(), first, json.RawMessage(`"stale"`))
	require.NoError(t, err)
	assert.False(t, saved)
	f.succeed(second, ``)
	assert.Zero(t, f.Count(t, both+`NOT (checkpoint, progress) IS NULL`))
}

func TestAnAdoptedRowWithANewPayloadGetsNoOldCheckpoint(t *testing.T) {
	t.Parallel()
	f := setup(t, outbox)
	first := f.claimOne()
	_, err := f.jobs.SaveCheckpoint(t.Context(), first, json.RawMessage(`1`))
	require.NoError(t, err)
	f.finish(first, store.Retry, 0)
	f.sql(`UPDATE {table} SET body = 'another'`)
	assert.Nil(t, f.load(f.claim(1))[0].Job.Checkpoint)
}
