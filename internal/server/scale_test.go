package server_test

import (
	"context"
	"flag"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/access"
	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

var (
	manyJobs = flag.Int("jobs", 0, "time the pages beside this many jobs, and a drain beside ten browsers")
	rounds   = flag.Int("rounds", 12, "how often the drain is timed with and without the browsers")
)

const (
	slowestPage  = 200 * time.Millisecond
	refreshEvery = 4 * time.Second // As in console.js.
)

func TestAtScale(t *testing.T) {
	if *manyJobs == 0 {
		t.Skip("this is a measurement: run `make soak`, or pass -jobs")
	}
	s := newSite(t, testenv.Temporal(t).Address)
	// Oldest first: a small queue, then a busy one's history, its future, another's groups, and the busy one's backlog.
	for _, part := range []struct {
		percent                   float64
		queue, state, group, when string
	}{
		{0.001, "quiet", "done", "NULL", "-"}, {4, "mail", "dead", "NULL", "-"}, {10, "mail", "cancelled", "NULL", "-"}, {16, "mail", "done", "NULL", "-"},
		{4, "mail", "scheduled", "NULL", "+"}, {6, "agents", "ready", "'customer' || n % 1000", "-"}, {60, "mail", "ready", "NULL", "-"},
	} {
		s.Exec(t, `INSERT INTO canaryq.jobs (queue, state, kind, group_key, payload, run_at, finished_at, errors)
			SELECT $1, $2, 'kind' || n % 7, `+part.group+`, jsonb_build_object('n', n), now() `+part.when+` interval '2 hours' + n * interval '1 ms',
				CASE WHEN $2 IN ('done', 'dead', 'cancelled') THEN now() - interval '1 hour' + n * interval '1 ms' END,
				CASE WHEN $2 = 'dead' THEN jsonb_build_array(jsonb_build_object('attempt', 1, 'at', now(), 'error', 'HTTP 50' || n % 4 || ' for request ' || md5(n::text))) END
			FROM generate_series(1, $3::integer) n`, part.queue, part.state, int(float64(*manyJobs)*part.percent/100))
	}
	s.Exec(t, `INSERT INTO canaryq.totals SELECT queue, date_trunc('minute', now()) - m * interval '1 minute', m, m % 3, m
		FROM unnest('{quiet,mail,agents}'::text[]) queue, generate_series(1, 1440) m`)
	s.Exec(t, `VACUUM ANALYZE`)
	s.Exec(t, `CHECKPOINT`)
	last, dead := strconv.Itoa(s.Count(t, `SELECT max(id) FROM canaryq.jobs`)), strconv.Itoa(*manyJobs/50)
	pages := []string{
		"/", "/queues/mail", "/queues/agents?over=day", "/jobs?queue=mail", "/jobs?queue=mail&state=done", "/jobs?queue=mail&state=failures",
		"/jobs?queue=mail&state=ready", "/jobs?queue=mail&kind=none", "/jobs/" + last, "/audit",
		// The browsers of the drain look at the ten above.
		"/jobs?queue=quiet", "/jobs?queue=agents", "/jobs?queue=agents&group=customer7", "/jobs?queue=mail&state=dead&since=15m",
		"/jobs?queue=mail&state=dead&kind=kind1&like=" + dead, "/jobs?queue=mail&state=cancelled", "/jobs?queue=mail&state=scheduled", "/jobs/" + dead,
		"/confirm?queue=mail&state=dead&all=retry", "/v1/jobs?state=dead", "/v1/jobs?queue=quiet", "/v1/jobs?queue=mail&state=done", "/v1/queues",
	}

	// A worker makes `why` look for a job's place in line. This one takes a single job, and holds it.
	held := s.work(t, func(ctx context.Context, _ jobs.Job) error { <-ctx.Done(); return ctx.Err() },
		func(settings *worker.Config) { settings.Concurrency = 1 })
	testenv.Eventually(t, "a job runs", func() bool {
		return s.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE state = 'running' AND queue = 'mail'`) > 0
	})
	t.Run("pages", func(t *testing.T) {
		for _, page := range pages {
			var times []time.Duration
			for range 5 {
				fresh, stop := s.serve(t, server.Config{}) // It has nothing cached.
				began := time.Now()
				r := s.call(t, access.Admin, "GET "+fresh.LocalURL()+page, "")
				times = append(times, time.Since(began).Round(time.Millisecond))
				require.Equal(t, http.StatusOK, r.status, r.body)
				stop()
			}
			slices.Sort(times)
			t.Logf("%-55s median %-6s slowest %s", page, times[2], times[4])
			if !strings.HasPrefix(page, "/v1/") { // A list of the API's is complete, and so has no bound.
				assert.Less(t, times[2], slowestPage, page)
			}
		}
	})
	held()

	t.Run("a drain", func(t *testing.T) {
		var done atomic.Int64
		s.work(t, func(context.Context, jobs.Job) error { done.Add(1); return nil }, func(*worker.Config) {})
		testenv.Eventually(t, "the drain is under way", func() bool { return done.Load() > 20_000 })
		// Each browser asks once in a round, as it would. Its own rendering is not counted, as that is on another machine.
		var took [10][]time.Duration
		rate := func(browsers []string) float64 {
			before, began := done.Load(), time.Now()
			var asking sync.WaitGroup
			for i, page := range browsers {
				asking.Go(func() {
					wait.Sleep(t.Context(), refreshEvery*time.Duration(i)/time.Duration(len(browsers)))
					asked := time.Now()
					assert.Equal(t, http.StatusOK, s.call(t, access.Admin, "GET "+page, "", "Canaryq-Refresh", "timer").status)
					took[i] = append(took[i], time.Since(asked).Round(time.Millisecond))
				})
			}
			wait.Sleep(t.Context(), refreshEvery)
			asking.Wait()
			return float64(done.Load()-before) / time.Since(began).Seconds()
		}
		var ratios []float64
		for round := 0; round < *rounds && done.Load() < int64(*manyJobs)/2; round++ {
			alone, watched := rate(nil), rate(pages[:10])
			ratios = append(ratios, watched/alone)
			t.Logf("%.0f jobs/s alone, and %.0f beside ten browsers", alone, watched)
		}
		for i, times := range took {
			t.Logf("%-55s %s", pages[i], times)
		}
		require.NotEmpty(t, ratios)
		slices.Sort(ratios)
		median := ratios[len(ratios)/2]
		t.Logf("ten browsers cost %.1f%% at the median of %d rounds", 100*(1-median), len(ratios))
		assert.Greater(t, median, 0.95)
	})
}
