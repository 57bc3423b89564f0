package monitor_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestACheckGoesOnWhenItsCallerStopsWaiting(t *testing.T) {
	t.Parallel()
	db := testenv.NewMigrated(t)
	m := monitor.New(monitor.Options{DB: testenv.Open(t, db.AdminURL), Queue: "q", Logger: slog.New(slog.DiscardHandler)})
	lock, err := db.Admin.Begin(t.Context())
	require.NoError(t, err)
	_, err = lock.Exec(t.Context(), "LOCK canaryq.jobs")
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	verdict := m.Check(ctx)
	require.NoError(t, lock.Rollback(t.Context()))
	assert.Equal(t, queue.Unchecked, verdict.Cause)
	assert.False(t, verdict.Healthy() || verdict.Alarming())
	testenv.Eventually(t, "the same check to end", func() bool { return m.Verdict().State == queue.Idle })
}
