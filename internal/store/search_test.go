package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestASearchFindsAQuietQueueAndSaysWhereItStopped(t *testing.T) {
	t.Parallel()
	database := testenv.NewMigrated(t)
	db := testenv.Open(t, database.AdminURL)
	database.Exec(t, `
		INSERT INTO canaryq.jobs (queue, kind, state, finished_at)
		SELECT 'quiet', 'a', (ARRAY['done', 'dead', 'cancelled'])[n % 3 + 1], now() - n * interval '1s' FROM generate_series(1, 5) n;
		INSERT INTO canaryq.jobs (queue, kind, state, finished_at)
		SELECT 'busy', CASE n WHEN 1 THEN 'rare' ELSE 'a' END, 'done', now() + n * interval '1s' FROM generate_series(1, 100) n`)
	search := func(queue string, filter admin.Filter, depth int) (ids []string, found admin.Found) {
		records, err := admin.OpenRecords(t.Context(), db, queue)
		require.NoError(t, err)
		filter.Limit = 3
		found, err = records.Search(t.Context(), admin.Search{Filter: filter, Depth: depth})
		require.NoError(t, err)
		for _, job := range found.Jobs {
			ids = append(ids, job.ID)
		}
		return ids, found
	}

	ids, found := search("quiet", admin.Filter{}, 10)
	assert.Equal(t, []string{"5", "4", "3"}, ids)
	assert.True(t, found.More)
	ids, found = search("quiet", admin.Filter{Before: "3"}, 10)
	assert.Equal(t, []string{"2", "1"}, ids)
	assert.False(t, found.More || found.Partial)
	ids, _ = search("quiet", admin.Filter{State: jobs.Cancelled}, 10)
	assert.Equal(t, []string{"2", "5"}, ids, "the latest to finish comes first")

	database.Exec(t, `INSERT INTO canaryq.jobs (queue, kind) SELECT 'backlog', 'a' FROM generate_series(1, 10001)`)
	all, err := admin.OpenRecords(t.Context(), db, "")
	require.NoError(t, err)
	for want, filter := range map[string]admin.Filter{"4": {State: jobs.Dead}, "6": {Kind: "rare"}, "10106": {}} {
		filter.Limit = 1
		listed, err := all.List(t.Context(), filter)
		require.NoError(t, err)
		require.Len(t, listed, 1)
		assert.Equal(t, want, listed[0].ID, "a list is complete, however far back its jobs are")
	}

	for _, state := range []jobs.State{"", jobs.Done} {
		ids, found = search("busy", admin.Filter{Kind: "rare", State: state}, 10)
		assert.Empty(t, ids)
		assert.True(t, found.Partial)
		ids, found = search("busy", admin.Filter{Kind: "rare", State: state}, 1000)
		assert.Equal(t, []string{"6"}, ids)
		assert.False(t, found.Partial)
	}

	// A large state lies behind many newer jobs, and its newest jobs were the first to finish.
	database.Exec(t, `INSERT INTO canaryq.jobs (queue, kind, state, finished_at)
		SELECT 'old', 'a', CASE WHEN n <= 50010 THEN 'cancelled' ELSE 'done' END, now() - n * interval '1 ms' FROM generate_series(1, 100020) n`)
	for _, name := range []string{"", "old"} {
		listed, err := all.OfQueue(name).List(t.Context(), admin.Filter{State: jobs.Cancelled, Limit: 2})
		require.NoError(t, err)
		require.Len(t, listed, 2)
		assert.Equal(t, []string{"60116", "60115"}, []string{listed[0].ID, listed[1].ID})
	}
}
