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
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestServeStaysWithinItsManifestsMemory(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	address := testenv.FreeAddress(t)
	serve := testenv.Start(t, testenv.Env{
		"CANARYQ_DATABASE_URL": s.URL(s.role), "CANARYQ_ADMIN_TOKEN": tokens[access.Admin], "CANARYQ_API_ADDRESS": address,
		"TEMPORAL_ADDRESS": s.temporal,
	}, "serve")
	testenv.Eventually(t, "it serves", func() bool { return strings.Contains(serve.Output(), "serving") })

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

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", serve.PID()))
	require.NoError(t, err)
	peakKiB, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1])
	require.NoError(t, err)
	assert.Less(t, peakKiB>>10, 512)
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
