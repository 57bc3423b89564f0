package engine

import (
	"context"
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// failingCheckpoints is a table that saves none.
type failingCheckpoints struct {
	store.Table
	err error
}

func (f failingCheckpoints) SaveCheckpoint(context.Context, store.Claimed, json.RawMessage) (bool, error) {
	return false, f.err
}

func TestCheckpointsThatALostConnectionFailsAreNoStreakOfTheHandler(t *testing.T) {
	for err, streaks := range map[error]int{io.ErrUnexpectedEOF: 0, &pgconn.PgError{Code: "42501"}: 1} {
		inBubble(t, func(t *testing.T, q *fakeQueue) {
			c := q.connect()
			c.Table = failingCheckpoints{err: err}
			q.add(10, "pages", 0)
			w := c.work(t, options(func(ctx context.Context, _ jobs.Job) error { return jobs.SaveCheckpoint(ctx, 1) }))
			pass(time.Second)
			assert.GreaterOrEqual(t, w.Tally().Failed, 10)
			assert.Len(t, w.Work().Streaks, streaks, err.Error())
		})
	}
}
