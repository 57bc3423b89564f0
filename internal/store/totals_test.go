package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestEachDirectAttemptIsCountedOnceThoughWrittenLate(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.NewMigrated(t).AdminURL)
	add := func(queue string, age time.Duration, direct int) {
		total := queues.Total{Queue: queue, From: time.Now().Add(-age).Truncate(time.Minute), Direct: direct}
		require.NoError(t, queues.AddTotals(t.Context(), db, []queues.Total{total}))
	}
	var mark queues.DirectMark
	count := func() (direct int) {
		var err error
		direct, mark, err = queues.DirectSince(t.Context(), db, "mail", mark)
		require.NoError(t, err)
		return direct
	}

	add("mail", 0, 5)
	add("mail", 3*time.Hour, 70)
	assert.Zero(t, count())
	add("mail", 0, 1)
	add("mail", 10*time.Minute, 2)
	add("fax", 0, 4)
	assert.Equal(t, 3, count())
	assert.Zero(t, count())
	mark = queues.DirectMark{From: time.Now().Add(-4 * time.Hour), Count: 70}
	assert.Equal(t, 8, count())
	assert.Zero(t, count())
}
