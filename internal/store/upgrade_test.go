package store_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
)

// The load takes the locks that version 1 takes, in each of its orders.
func TestAnUpgradeUnderLoadFailsNoWorkerOrProducer(t *testing.T) {
	t.Parallel()
	db := setupReleased(t)
	producer := db.Role(t, "producer")
	db.Exec(t, `GRANT USAGE ON SCHEMA canaryq TO `+producer+`; GRANT EXECUTE ON FUNCTION canaryq.enqueue TO `+producer)
	producers := db.Pool(t, producer)

	var migrated atomic.Bool
	var rounds atomic.Int32
	var load sync.WaitGroup
	defer load.Wait()
	defer migrated.Store(true)
	for sql, pool := range map[string]*pgxpool.Pool{
		`SELECT canaryq.enqueue('k'); SELECT pg_sleep(0.02)`:                            producers,
		`SELECT FROM canaryq.workers; SELECT FROM canaryq.pauses, canaryq.mappings`:     db.Admin,
		`UPDATE canaryq.leases SET parked = parked; SELECT FROM canaryq.jobs LIMIT 1`:   db.Admin,
		`UPDATE canaryq.jobs SET priority = 0 WHERE id = 0; SELECT FROM canaryq.leases`: db.Admin,
	} {
		load.Go(func() {
			for last := false; !last; rounds.Add(1) {
				last = migrated.Load()
				_, err := pool.Exec(t.Context(), sql)
				assert.NoError(t, err, sql)
				time.Sleep(rand.N(20 * time.Millisecond))
			}
		})
	}

	// Behind a long transaction the migration waits, and the load does not.
	long, err := db.Pool(t, "postgres").Begin(t.Context())
	require.NoError(t, err)
	defer long.Rollback(context.Background())
	_, err = long.Exec(t.Context(), `SELECT FROM canaryq.workers, canaryq.jobs`)
	require.NoError(t, err)
	done, migrator := make(chan error, 1), testenv.Open(t, db.AdminURL)
	go func() { done <- admin.Migrate(t.Context(), migrator, admin.Roles{}) }()
	testenv.Eventually(t, "the migration waits", func() bool {
		return db.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%LOCK TABLE%' AND wait_event = 'relation'`) > 0
	})
	before := rounds.Load()
	testenv.Eventually(t, "the load goes on", func() bool { return rounds.Load() > before+20 })
	require.NoError(t, long.Commit(t.Context()))
	require.NoError(t, <-done)
}

func TestASuperusersUpgradeLeavesTheSchemaWithItsOwner(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	owner := db.Role(t, "owner")
	db.Exec(t, `GRANT CREATE ON DATABASE `+db.Name+` TO `+owner+`; GRANT CREATE ON SCHEMA public TO `+owner)
	pool := db.Pool(t, owner)
	_, err := pool.Exec(t.Context(), releasedDump)
	require.NoError(t, err)
	require.NoError(t, admin.Migrate(t.Context(), testenv.Open(t, db.AdminURL), admin.Roles{}))
	_, err = pool.Exec(t.Context(), `SELECT canaryq.enqueue('k')`)
	require.NoError(t, err)
	assert.Zero(t, db.Count(t, `SELECT count(*) FROM pg_class WHERE relnamespace = 'canaryq'::regnamespace AND relowner <> $1::regrole`, owner))
}

func TestCallsAndGrantsOfTheReleasedEnqueueOutliveTheUpgrade(t *testing.T) {
	t.Parallel()
	db := setupReleased(t)
	anyone, granter := db.Role(t, "anyone"), db.Role(t, "granter")
	db.Exec(t, `GRANT USAGE ON SCHEMA canaryq TO PUBLIC; GRANT EXECUTE ON FUNCTION canaryq.enqueue TO PUBLIC;
		GRANT EXECUTE ON FUNCTION canaryq.enqueue TO `+granter+` WITH GRANT OPTION;
		CREATE FUNCTION public.bound() RETURNS bigint RETURN canaryq.enqueue('bound')`)
	conn, err := db.Pool(t, anyone).Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	call := func() {
		_, err := conn.Exec(t.Context(), `SELECT public.bound(), canaryq.enqueue($1, '{}', 'q', NULL, now(), 1, 2, '3 s', NULL), canaryq.enqueue(kind => $1)`, "k")
		require.NoError(t, err)
	}
	before := db.Count(t, `SELECT count(*) FROM canaryq.jobs`)
	call()
	require.NoError(t, admin.Migrate(t.Context(), testenv.Open(t, db.AdminURL), admin.Roles{}))
	call()
	assert.Equal(t, before+6, db.Count(t, `SELECT count(*) FROM canaryq.jobs`))
	assert.True(t, testenv.Scalar[bool](t, db, `SELECT has_function_privilege($1, 'canaryq.enqueue'::regproc, 'EXECUTE WITH GRANT OPTION')`, granter))
	assert.False(t, testenv.Scalar[bool](t, db, `SELECT has_column_privilege($1, 'canaryq.jobs', 'result', 'SELECT')`, granter),
		"a role that could only enqueue reads no result until it is named again")
}
