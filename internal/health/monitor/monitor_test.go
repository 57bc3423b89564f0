package monitor_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health"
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

func TestAVerdictThatNoOtherFollowsIsNoHealth(t *testing.T) {
	t.Parallel()
	db := testenv.NewMigrated(t)
	m := monitor.New(monitor.Options{DB: testenv.Open(t, db.AdminURL), Queue: "q", Logger: slog.New(slog.DiscardHandler)})
	proved := m.Check(t.Context())
	require.True(t, proved.Healthy())
	testenv.Eventually(t, "it is stale", func() bool { return !m.Verdict().Healthy() })
	assert.False(t, m.Verdict().Alarming())
	assert.Equal(t, proved.Identity, m.Verdict().Identity)
}

// downEngine has found its handler down.
type downEngine struct{ since time.Time }

func (e downEngine) Work() health.Work    { return health.Work{Claiming: true, HandlerDownSince: e.since} }
func (downEngine) Handles(string) bool    { return true }
func (downEngine) Notice(health.Snapshot) {}

func TestTroublesAreWrittenOnlyToTheQueuesOwnDatabase(t *testing.T) {
	t.Parallel()
	db := testenv.NewMigrated(t)
	expected := func(queue.Identity) queue.Identity { return queue.Identity{Database: "another"} }
	m := monitor.New(monitor.Options{
		DB: testenv.Open(t, db.AdminURL), Queue: "q", Worker: "w", Engine: downEngine{time.Now()}, Logger: slog.New(slog.DiscardHandler),
		Expected: func(found queue.Identity) queue.Identity { return expected(found) },
	})
	assert.Equal(t, queue.DatabaseChanged, m.Check(t.Context()).Cause)
	assert.Zero(t, db.Count(t, `SELECT count(*) FROM canaryq.troubles`))

	expected = func(found queue.Identity) queue.Identity { return found }
	db.Exec(t, `ALTER TABLE canaryq.troubles ADD CONSTRAINT refuses CHECK (false)`)
	assert.Equal(t, queue.HandlerDown, m.Check(t.Context()).Cause)
	_, admitted := m.Table()
	assert.True(t, admitted, "a write that fails stops no work")

	db.Exec(t, `ALTER TABLE canaryq.troubles DROP CONSTRAINT refuses`)
	testenv.Eventually(t, "a row", func() bool {
		m.Check(t.Context())
		return db.Count(t, `SELECT count(*) FROM canaryq.troubles`) == 1
	})
}

func TestAnOrderThatHidesATroubleIsNotLoggedAsHealth(t *testing.T) {
	t.Parallel()
	for _, order := range []string{
		`INSERT INTO canaryq.pauses (queue) VALUES ('q')`, `INSERT INTO canaryq.stops (queue, cause) VALUES ('q', 'stop_asked')`,
	} {
		db := testenv.NewMigrated(t)
		var log strings.Builder
		m := monitor.New(monitor.Options{
			DB: testenv.Open(t, db.AdminURL), Queue: "q", Engine: downEngine{time.Now()}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		})
		require.Equal(t, queue.HandlerDown, m.Check(t.Context()).Cause)
		db.Exec(t, order)
		m.Check(t.Context())
		assert.Contains(t, log.String(), "may remain", order)
		assert.NotContains(t, log.String(), "healthy again", order)
	}
}

// lateEngine claims, and comes back short, only once it is told to.
type lateEngine struct {
	downEngine
	claiming bool
}

func (e *lateEngine) Work() (work health.Work) {
	if e.claiming {
		work = health.Work{Claiming: true, Slots: 1, LastClaim: time.Now(), ShortClaim: time.Now()}
	}
	return work
}

// A worker that waits for its workflow does no upkeep, so its first claim can come before a due job is promoted.
func TestAJobThatWaitedWhileTheWorkerMightNotClaimIsNotUnclaimable(t *testing.T) {
	t.Parallel()
	db := testenv.NewMigrated(t)
	db.Exec(t, `SELECT canaryq.enqueue('k', queue => 'q'); UPDATE canaryq.jobs SET state = 'scheduled' WHERE kind = 'k'`)
	engine := new(lateEngine)
	m := monitor.New(monitor.Options{
		DB: testenv.Open(t, db.AdminURL), Queue: "q", Engine: engine, Logger: slog.New(slog.DiscardHandler),
		Thresholds: health.Thresholds{StallAfter: 3 * time.Second},
	})
	first := m.Check(t.Context()).CheckedAt
	testenv.Eventually(t, "the grace period has passed", func() bool { return m.Check(t.Context()).CheckedAt.Sub(first) > 4*time.Second })

	engine.claiming = true
	assert.False(t, m.Check(t.Context()).Alarming())
	testenv.Eventually(t, "one that stays is found", func() bool { return m.Check(t.Context()).Cause == queue.Unclaimable })
}
