package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestASlowClaimTakesTheUrgentJobThatCameDueMeanwhile(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`SELECT canaryq.enqueue('humble', queue => 'q')`)
	producer, err := f.Admin.Begin(t.Context())
	require.NoError(t, err)
	defer producer.Rollback(t.Context())
	_, err = producer.Exec(t.Context(), `LOCK canaryq.jobs IN SHARE MODE`)
	require.NoError(t, err)

	claimed := make(chan []store.Claimed, 1)
	go func() {
		got, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 1, Lease: time.Minute})
		assert.NoError(t, err)
		claimed <- got
	}()
	testenv.Eventually(t, "the claim waits", func() bool {
		return f.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`) > 0
	})
	_, err = producer.Exec(t.Context(), `SELECT canaryq.enqueue('urgent', queue => 'q', priority => 1, run_at => clock_timestamp())`)
	require.NoError(t, err)
	require.NoError(t, producer.Commit(t.Context()))
	got := <-claimed
	require.Len(t, got, 1)
	assert.Equal(t, "urgent", got[0].Job.Kind)
}
