package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestClaimsGoByPriorityThenAgeAndSkipNothing(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.sql(`SELECT canaryq.enqueue(kind, queue => 'q', priority => priority, run_at => now() + minutes * interval '1 min')
		FROM (VALUES ('d', -1, -9), ('c', 0, -1), ('b', 0, -2), ('a', 5, 0), ('future', 9, 1)) job (kind, priority, minutes)`)
	var order string
	for range 5 {
		claimed, err := f.jobs.Claim(t.Context(), store.ClaimRequest{Limit: 1, Lease: time.Minute, Continues: true})
		require.NoError(t, err)
		for _, job := range claimed {
			order += job.Job.Kind
		}
	}
	assert.Equal(t, "abcd", order)
}

func TestPollsUseNoTransactionID(t *testing.T) {
	t.Parallel()
	db := testenv.NewCluster(t).NewDatabase(t) // Transaction ids are the whole cluster's.
	superuser := testenv.Open(t, db.AdminURL)
	require.NoError(t, testenv.Migrate(t.Context(), superuser, admin.Roles{}))
	db.Exec(t, `ALTER SYSTEM SET autovacuum = off`)
	db.Exec(t, `SELECT pg_reload_conf()`)
	const next = `SELECT pg_snapshot_xmax(pg_current_snapshot())::text`
	before := testenv.Scalar[string](t, db, next)
	settings, err := queues.Read(t.Context(), superuser, queueName)
	require.NoError(t, err)
	_, err = queues.Table(superuser, settings).Observer().Observe(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, testenv.Scalar[string](t, db, next))
}

func TestATakenUniqueKeyBlocksNoRetry(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	const enqueue = `SELECT canaryq.enqueue('x', queue => 'q', unique_key => 'k')`
	for range 2 {
		f.sql(enqueue)
		require.Equal(t, recorded, f.finish(f.claim(1)[0], store.Dead, 0))
	}
	f.sql(enqueue)
	records, err := admin.OpenRecords(t.Context(), f.db, queueName)
	require.NoError(t, err)
	retried, err := records.Repair(t.Context(), admin.Retry, admin.Filter{Kind: "x", State: "dead"})
	require.NoError(t, err)
	assert.Equal(t, 2, retried)
	assert.Len(t, f.claim(9), 3)
}

func TestALargeBatchIsFencedWhereverItsRowsAre(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.addJobs(100)
	claimed := f.claim(100)
	moved, lost, stillRunning := claimed[0], claimed[1], claimed[99]
	require.Equal(t, store.Held, f.renew(moved).Status)
	require.Equal(t, recorded, f.finish(lost, store.Retry, 0))
	require.Len(t, f.claim(1), 1)

	var outcomes []store.Outcome
	for _, job := range claimed[:99] {
		outcomes = append(outcomes, store.Outcome{Lease: job.Lease(), Row: job.Row})
	}
	outcomes[0].Row = stillRunning.Row // As if a vacuum had given its place away.
	for i, receipt := range f.jobs.Finish(t.Context(), outcomes) {
		assert.Equal(t, i != 1, receipt == recorded, i)
	}
	assert.Equal(t, 2, f.count("state = 'running' AND id IN ("+lost.Job.ID+", "+stillRunning.Job.ID+")"))
}

// Ordered as text, they would also be sorted without the index.
func TestTheNextJobsAreListedInTheOrderOfClaims(t *testing.T) {
	t.Parallel()
	f := setup(t, own)
	f.addJobs(10)
	head := f.look().Head
	assert.Equal(t, []string{"2", "10"}, []string{head[1].ID, head[9].ID})
}
