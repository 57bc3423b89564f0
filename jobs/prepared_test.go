package jobs_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestAnEnqueueIsPreparedOnlyWhereThatIsSafeAndWanted(t *testing.T) {
	db, pool := setup(t)
	producer := pool.Config().ConnConfig.User
	parent, err := jobs.Enqueue(t.Context(), pool, jobs.Request{Kind: "parent"})
	require.NoError(t, err)
	request := jobs.Request{Kind: "k", Payload: `it's \`, RunAt: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), Timeout: time.Hour,
		Priority: -1, After: []string{parent}}
	prepared := map[string]int{
		db.URL(producer): 1,
		db.URL(producer) + "&default_query_exec_mode=simple_protocol": 0,
		testenv.PgBouncer(t, db, producer):                            0,
	}
	for url, want := range prepared {
		pool, err := pgxpool.New(t.Context(), url+"&pool_max_conns=1")
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		_, err = jobs.Enqueue(t.Context(), pool, request)
		require.NoError(t, err)
		tx, err := pool.Begin(t.Context())
		require.NoError(t, err)
		_, err = jobs.Enqueue(t.Context(), tx, request)
		require.NoError(t, err)
		var n int
		require.NoError(t, tx.QueryRow(t.Context(), `SELECT count(*) FROM pg_prepared_statements`, pgx.QueryExecModeExec).Scan(&n))
		assert.Equal(t, want, n, url)
		require.NoError(t, tx.Commit(t.Context()))
		_, err = jobs.Enqueue(t.Context(), tx, request)
		require.ErrorIs(t, err, pgx.ErrTxClosed)
	}
	assert.Equal(t, 2*len(prepared), db.Count(t,
		countJobs+` AND (payload #>> '{}', run_at, timeout, priority, cardinality(after)) = ('it''s \', '2100-01-01Z', '1h', -1, 1)`))
}
