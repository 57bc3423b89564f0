//go:build linux && !race

// The race detector takes several times the memory that is measured here.

package server_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/api"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// serveApart runs the server as a process of its own, whose peak memory can be read.
func (s *site) serveApart(t *testing.T) (address string, peakMiB func() int) {
	address = testenv.FreeAddress(t)
	serve := testenv.Start(t, testenv.Env{
		"CANARYQ_DATABASE_URL": s.URL(s.role), "CANARYQ_ADMIN_TOKEN": tokens[access.Admin], "CANARYQ_API_ADDRESS": address,
		"TEMPORAL_ADDRESS": s.temporal,
	}, "serve")
	testenv.Eventually(t, "it serves", func() bool { return strings.Contains(serve.Output(), "serving") })
	return address, func() int {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", serve.PID()))
		require.NoError(t, err)
		peakKiB, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1])
		require.NoError(t, err)
		t.Logf("the peak was %d MiB", peakKiB>>10)
		return peakKiB >> 10
	}
}

func TestServeStaysWithinItsManifestsMemory(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	address, peakMiB := s.serveApart(t)

	job := `{"kind": "bulk", "payload": "` + strings.Repeat("<", 1_000_000) + `"}` // Go's JSON would make each six bytes.
	array := "[" + strings.Repeat(job+",", 14) + job + "]"
	var callers sync.WaitGroup
	var served atomic.Int32
	for range 8 {
		callers.Go(func() {
			r := s.call(t, access.Admin, "POST http://"+address+"/v1/jobs", array)
			if r.status == http.StatusOK {
				served.Add(1)
				return
			}
			assertProblem(t, r, http.StatusTooManyRequests, "send it again")
			assert.NotEmpty(t, r.header.Get("Retry-After"))
		})
	}
	callers.Wait()
	arrays := served.Load()
	assert.Positive(t, arrays)
	assert.EqualValues(t, 15*arrays, s.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE kind = 'bulk'`), "a refused array adds nothing")
	assert.Less(t, peakMiB(), 512)
}

func TestTheLargestRunIsReadWithinThatMemory(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	address, peakMiB := s.serveApart(t)
	id := s.enqueue(t, jobs.Request{Kind: "agent"})
	s.Exec(t, `UPDATE canaryq.jobs SET run = id WHERE id > 0;
		INSERT INTO canaryq.runs (id, queue, job_id, events, deliveries) SELECT id, queue, id, 60000, 20000 FROM canaryq.jobs WHERE id > 0;
		INSERT INTO canaryq.steps (run, number, name, output, started_at, saved_at)
		SELECT id, n, rpad(n::text, 200, '.'), '"' || repeat('<', CASE WHEN n = 1 THEN 16e6 WHEN n <= 48 THEN 1e6 ELSE 400 END::int) || '"', now(), now()
		FROM canaryq.runs, generate_series(1, 10000) n;
		INSERT INTO canaryq.events (run, number, delivery, kind, body)
		SELECT id, n, n, CASE WHEN n > 20000 THEN 'log' ELSE 'delivery' END,
			CASE WHEN n > 20000 THEN '{"level":"info","message":"a short line"}' ELSE json_build_object('started_at', now(), 'ended', 'suspended')::text END
		FROM canaryq.runs, generate_series(1, 60000) n`)
	job := "GET http://" + address + "/v1/jobs/" + id
	largest := job + "/steps/1" + strings.Repeat(".", 199)

	// readAtOnce returns one of the answers that found room.
	readAtOnce := func(call string) reply {
		var served atomic.Pointer[reply]
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				if r := s.call(t, access.Admin, call, ""); r.status != http.StatusTooManyRequests {
					assert.Equal(t, http.StatusOK, r.status)
					served.Store(&r)
				}
			})
		}
		callers.Wait()
		require.NotNil(t, served.Load(), call)
		return *served.Load()
	}

	steps := answer[api.Job](t, readAtOnce(job)).Steps
	require.Len(t, steps, 10_000)
	assert.True(t, steps[0].OutputOmitted && steps[0].Output == nil)
	assert.Len(t, steps[9999].Output, 402, "only the largest are left out")
	assert.Greater(t, len(readAtOnce(largest).body), 16_000_000)
	assert.Equal(t, 40_000, strings.Count(readAtOnce(job+"/logs").body, "a short line"))
	assert.Less(t, len(s.call(t, access.Admin, "GET http://"+address+"/jobs/"+id, "").body), 256<<10)
	assert.Less(t, peakMiB(), 512)
}

// It is not parallel, as it weighs this process's heap.
func TestAWaitDoesNotHoldItsJob(t *testing.T) {
	s := newSite(t, testenv.FreeAddress(t))
	const size = 1_000_000
	id := s.enqueue(t, jobs.Request{Kind: "k", Payload: strings.Repeat("x", size)})
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first only ages what is pooled.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	var callers sync.WaitGroup
	for range maxWaits {
		callers.Go(func() { assert.Greater(t, len(s.call(t, access.Admin, "GET /v1/jobs/"+id+"?wait=5m", "").body), size) })
	}
	testenv.Eventually(t, "all are waiting", func() bool { return s.server.Waits() == maxWaits })
	assert.Less(t, heap()-before, maxWaits*size/2)
	refused := s.call(t, access.Admin, "GET /v1/jobs/"+id+"?wait=5m", "")
	assert.NotEmpty(t, refused.header.Get("Retry-After"), "one wait too many")
	s.Exec(t, `SELECT canaryq.cancel($1::text::bigint)`, id)
	callers.Wait()
}
