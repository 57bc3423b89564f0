package store_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/testenv"
)

func TestASaturatedPoolGrowsToWhatTheServerAllowsAndShrinksAgain(t *testing.T) {
	t.Parallel()
	database := testenv.NewDatabase(t)
	role := database.Role(t, "worker")
	database.Exec(t, `ALTER ROLE `+role+` CONNECTION LIMIT 5`)
	db := testenv.Open(t, database.URL(role))
	db.Economize()
	connections := func() int { return database.Count(t, `SELECT count(*) FROM pg_stat_activity WHERE usename = $1`, role) }

	var statements sync.WaitGroup
	for range 10 {
		statements.Go(func() {
			assert.NoError(t, db.SQL(`SELECT pg_sleep(1.5)`, nil).Exec(store.Urgent(t.Context())))
		})
	}
	testenv.Eventually(t, "the pool grows", func() bool { return connections() > 3 })
	statements.Wait()
	testenv.Eventually(t, "the pool shrinks", func() bool { return db.Ping(t.Context()) == nil && connections() <= 3 })
}

func TestAListenerSaysWhetherItHears(t *testing.T) {
	t.Parallel()
	database := testenv.NewDatabase(t)
	role := database.Role(t, "worker")
	direct, pooled := database.URL(role), testenv.PgBouncer(t, database, role)
	for name, c := range map[string]struct {
		pool, direct string
		want         store.Reception
	}{
		"direct":                   {direct, "", store.Hearing},
		"pooled":                   {pooled, "", store.BehindPooler},
		"pooled with a direct URL": {pooled, direct, store.Hearing},
		"pooled twice":             {pooled, pooled, store.BehindPooler},
		"another database":         {pooled, testenv.NewDatabase(t).AdminURL, store.OtherDatabase},
		"nobody there":             {pooled, "postgres://nobody@" + testenv.FreeAddress(t) + "/none", store.CannotConnect},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testenv.Open(t, c.pool)
			listener, err := db.Listener(c.direct)
			require.NoError(t, err)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var heard bool
			listener.Run(ctx, func(queue string) {
				if queue == name {
					heard = true
					stop()
				}
			}, func(got store.Reception, _ error) {
				if assert.Equal(t, c.want, got) && got == store.Hearing {
					database.Exec(t, `SELECT pg_notify('canaryq', $1)`, name)
				} else {
					stop()
				}
			})
			assert.Equal(t, c.want == store.Hearing, heard)
		})
	}
	_, err := testenv.Open(t, direct).Listener("postgres://a:b@c@d/e@f")
	assert.ErrorContains(t, err, "CANARYQ_DIRECT_DATABASE_URL is malformed")
}
