package server_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

var (
	timedChunks = flag.Int("chunks", 50, "how many chunks to time")
	idleStreams = flag.Int("streams", 200, "how many other streams are open meanwhile")
)

func TestAChunkArrivesQuicklyBehindAPoolerBesideOtherStreams(t *testing.T) {
	s := newSite(t, testenv.Temporal(t).Address)
	pooled, queue := testenv.PgBouncer(t, s.Database, s.role), testenv.Name(t)
	behind, _ := s.serveAt(t, pooled, server.Config{})
	s.url = behind.LocalURL()
	s.Exec(t, `SELECT canaryq.enqueue('idle') FROM generate_series(1, $1::int)`, *idleStreams)
	signer, err := access.NewTokens(tokens)
	require.NoError(t, err)
	var others []*reader
	for i := range *idleStreams {
		grant := access.Grant{ID: strconv.Itoa(i + 1), Ends: time.Now().Add(time.Hour)}
		others = append(others, follow(t, s.url+"/v1/jobs/"+grant.ID+"/stream?token="+signer.JobToken(access.Admin, grant), ""))
	}
	live := follow(t, s.streamURL(t, s.enqueue(t, jobs.Request{Queue: queue, Kind: "chat"}), ""), "")

	require.NoError(t, pgx.BeginFunc(t.Context(), s.Admin, func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), `LOCK canaryq.runs`)
		var heldUp int
		testenv.Eventually(t, "a query has been held up for a while", func() bool {
			heldUp = s.Count(t, `SELECT CASE WHEN min(query_start) < now() - interval '200 ms' THEN count(*) ELSE 0 END
				FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`)
			return heldUp > 0
		})
		assert.Equal(t, 1, heldUp, "all the streams share it")
		return err
	}))

	s.work(t, func(ctx context.Context, _ jobs.Job) error {
		for range *timedChunks {
			time.Sleep(rand.N(40 * time.Millisecond))
			jobs.Logger(ctx).Info("a line")
			assert.NoError(t, jobs.Stream(ctx, time.Now().UnixNano()))
		}
		return nil
	}, func(c *worker.Config) { c.DatabaseURL, c.Queues = pooled, []string{queue} })

	var took []time.Duration
	for range *timedChunks {
		sent, err := strconv.ParseInt(live.await("chunk", "").data, 10, 64)
		require.NoError(t, err)
		took = append(took, time.Since(time.Unix(0, sent)))
	}
	slices.Sort(took)
	t.Logf("a chunk took %s at the median, %s at the 99th percentile and %s at most", took[len(took)/2], took[len(took)*99/100], took[len(took)-1])
	assert.Less(t, took[len(took)/2], 100*time.Millisecond)

	s.Exec(t, `SELECT canaryq.cancel(id) FROM canaryq.jobs WHERE kind = 'idle'`)
	for _, other := range others {
		other.await("end", "cancelled")
	}
	testenv.Eventually(t, "every stream has given up its place", func() bool { return behind.Held() == 0 })
}
