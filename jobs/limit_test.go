package jobs_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
)

func TestParseRate(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{"10/s": "10/s", "60 / Min": "60/m", "1/H": "1/h", "5/10s": "5/10s",
		"60/60.000000s": "60/m"} {
		rate, err := jobs.ParseRate(typed)
		assert.NoError(t, err, typed)
		assert.Equal(t, want, rate.String())
	}
	for _, typed := range []string{"", "60", "0/s", "-1/s", "1.5/s", "/m", "5/", "5/week", "5/ms", "5/1ms", "5/s/s", "9999999999/s"} {
		_, err := jobs.ParseRate(typed)
		assert.ErrorContains(t, err, `"`+typed+`"`)
	}
}

func TestLimitsAreSetListedAndRemovedThroughDatabaseSQL(t *testing.T) {
	db, _ := setup(t)
	pool := stdlib.OpenDBFromPool(db.Admin)
	defer pool.Close()
	limit := jobs.Limit{Queue: "q", Kind: "ask", PerGroup: true, Concurrency: 2, Rate: jobs.Rate{Jobs: 60, Per: time.Minute}}

	require.NoError(t, jobs.SetLimit(t.Context(), jobs.SQL(pool), limit))
	listed, err := jobs.Limits(t.Context(), jobs.SQL(pool), "q")
	require.NoError(t, err)
	assert.Equal(t, []jobs.Limit{limit}, listed)
	removed, err := jobs.RemoveLimit(t.Context(), jobs.SQL(pool), limit)
	require.NoError(t, err)
	assert.True(t, removed)
}
