package jobs_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestAProducerFollowsAndCancelsAJobButReadsNoPayload(t *testing.T) {
	db, pool := setup(t)
	ids, err := jobs.EnqueueAll(t.Context(), pool, []jobs.Request{{Kind: "k"}, {Kind: "k"}})
	require.NoError(t, err)
	for _, column := range []string{"payload", "errors", "checkpoint", "lease_token", "unique_key"} {
		_, err = pool.Exec(t.Context(), `SELECT `+column+` FROM canaryq.jobs`)
		require.ErrorContains(t, err, "permission denied", column)
	}

	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err = jobs.Wait(brief, pool, ids[0])
	require.ErrorIs(t, err, context.DeadlineExceeded)
	db.Exec(t, `UPDATE canaryq.jobs SET state = 'done', result = '{"n": 7, "none": null}' WHERE id = 1`)
	status, err := jobs.Wait(t.Context(), pool, ids[0])
	require.NoError(t, err)
	assert.Equal(t, jobs.Status{ID: "1", Queue: "default", Kind: "k", State: jobs.Done, Result: []byte(`{"n": 7, "none": null}`)}, status)

	for id, want := range map[string]bool{ids[0]: false, ids[1]: true, "0": false, "99": false} {
		cancelled, err := jobs.Cancel(t.Context(), pool, id)
		require.NoError(t, err)
		assert.Equal(t, want, cancelled, id)
	}
	status, err = jobs.Get(t.Context(), pool, ids[1])
	require.NoError(t, err)
	require.EqualError(t, status.Decode(new(int)), "job 2 is cancelled, and has no result")
	_, err = jobs.Wait(t.Context(), pool, "99")
	require.ErrorIs(t, err, jobs.ErrNotFound)
	_, err = jobs.Get(t.Context(), pool, "latest")
	require.ErrorIs(t, err, jobs.ErrNotAnID)
}

type counting struct {
	jobs.DB
	queries atomic.Int64
}

func (c *counting) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	c.queries.Add(1)
	return c.DB.QueryRow(ctx, sql, args...)
}

func TestAWaiterAsksOnceForAllAndOutlastsLostConnections(t *testing.T) {
	db, pool := setup(t)
	const n = 100
	ids, err := jobs.EnqueueAll(t.Context(), pool, slices.Repeat([]jobs.Request{{Kind: "k"}}, n))
	require.NoError(t, err)
	counted := &counting{DB: pool}
	waiter, began := jobs.NewWaiter(counted), time.Now()
	var waiting sync.WaitGroup
	for _, id := range ids {
		waiting.Go(func() {
			status, err := waiter.Wait(t.Context(), id)
			if id == ids[0] {
				assert.ErrorIs(t, err, jobs.ErrNotFound)
			} else if assert.NoError(t, err) {
				assert.Equal(t, id, string(status.Result))
			}
		})
	}
	testenv.Eventually(t, "all have read their jobs",
		func() bool { return counted.queries.Load() > n+5 && pool.Stat().AcquiredConns() == 0 })
	db.Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND usename <> current_user`)
	db.Exec(t, `DELETE FROM canaryq.jobs WHERE id = 1; UPDATE canaryq.jobs SET state = 'done', result = to_jsonb(id) WHERE id <> 0`)
	waiting.Wait()
	// Each reads its job before and after, and the pool's ten connections may fail once each.
	assert.LessOrEqual(t, counted.queries.Load(), 2*n+10+int64(time.Since(began)/(25*time.Millisecond)))
}

func TestAGraphIsEnqueuedWholeOrNotAtAll(t *testing.T) {
	db, pool := setup(t)
	var graph jobs.Graph
	root := graph.Add(jobs.Request{Kind: "root"})
	last := graph.Add(jobs.Request{Kind: "join"}, graph.Add(jobs.Request{Kind: "left"}, root), graph.Add(jobs.Request{Kind: "right"}, root))
	ids, err := graph.Enqueue(t.Context(), pool)
	require.NoError(t, err)
	assert.Equal(t, "4", ids[last])
	assert.Equal(t, "root ready; left waiting {1}; right waiting {1}; join waiting {2,3}",
		testenv.Scalar[string](t, db,
			`SELECT string_agg(concat_ws(' ', kind, state, after), '; ' ORDER BY id) FROM canaryq.jobs WHERE id <> 0`))

	bad := graph
	bad.Add(jobs.Request{Kind: "fine"}, last)
	bad.Add(jobs.Request{}, last)
	_, err = bad.Enqueue(t.Context(), pool)
	require.ErrorContains(t, err, "request 5")
	require.ErrorContains(t, err, "the kind must be")
	var foreign jobs.Graph
	foreign.Add(jobs.Request{Kind: "k"}, last)
	_, err = foreign.Enqueue(t.Context(), pool)
	require.ErrorContains(t, err, "not added to this graph")
	assert.Equal(t, 4, db.Count(t, countJobs))
}

func TestDatabaseSQLEnqueuesInItsTransaction(t *testing.T) {
	db, _ := setup(t)
	pool, err := sql.Open("pgx", db.AdminURL)
	require.NoError(t, err)
	defer pool.Close()
	added, err := jobs.EnqueueMany(t.Context(), jobs.SQL(pool), keyed(2, false))
	require.NoError(t, err)
	require.Equal(t, 2, added)

	for want, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
		tx, err := pool.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		id, err := jobs.Enqueue(t.Context(), jobs.SQL(tx), jobs.Request{
			Kind: "mine", Payload: map[string]string{"to": "é"}, After: []string{"1", "2"}, Priority: 3, Timeout: time.Minute,
			RunAt: time.Now(),
		})
		require.NoError(t, err)
		_, err = jobs.EnqueueAll(t.Context(), jobs.SQL(tx), []jobs.Request{{Kind: "good"}, {}})
		bad, _ := errors.AsType[*jobs.RequestError](err)
		require.Equal(t, 1, bad.Index)
		status, err := jobs.Get(t.Context(), jobs.SQL(tx), id)
		require.NoError(t, err, "a refused bulk leaves the transaction usable")
		assert.Equal(t, jobs.Waiting, status.State)
		require.NoError(t, end(tx))
		assert.Equal(t, 2+want, db.Count(t, countJobs))
		assert.Equal(t, want, db.Count(t, countJobs+` AND (payload, after, priority, timeout) = ('{"to": "é"}', '{1,2}', 3, '1 min')`))
	}
}
