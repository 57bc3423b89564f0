package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// replyWith makes the site's handler answer each job with a status.
func (s *site) replyWith(status func(http.Header, jobs.Job) int) {
	s.env["CANARYQ_HANDLER_URL"] = s.serve(func(w http.ResponseWriter, r *http.Request) {
		job := decode[jobs.Job](s.t, r.Body)
		s.ran(job)
		w.WriteHeader(status(w.Header(), job))
	})
}

// trickle adds a healthy job at each look, until the others are as wanted.
func (s *site) trickle(n int, where string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the jobs have "+where, func() bool {
		if s.jobs("kind = 'mail' AND state <> 'done'") == 0 {
			s.enqueue("mail", 1)
			time.Sleep(100 * time.Millisecond)
		}
		return s.jobs(where) == n
	})
}

func TestAHandlerThatAsksForARestGetsItAtNoCost(t *testing.T) {
	s := newSite(t)
	const backlog, refusals = 100, 7
	var requests atomic.Int32
	var first, last atomic.Int64
	s.replyWith(func(reply http.Header, _ jobs.Job) int {
		if requests.Add(1) > refusals {
			return http.StatusOK
		}
		first.CompareAndSwap(0, time.Now().UnixNano())
		last.Store(time.Now().UnixNano())
		reply.Set("Retry-After", "1")
		return http.StatusTooManyRequests
	})
	s.enqueue("mail", backlog)
	s.startWorker("CANARYQ_MAX_ATTEMPTS", "1", "CANARYQ_CONCURRENCY", "5")
	s.awaitJobs(backlog, "state = 'done' AND attempts = 1")
	assert.Greater(t, time.Duration(last.Load()-first.Load()), time.Second, "it was given no rest")
	assert.Empty(t, s.received())
}

func TestJobsThatAreAlwaysRefusedEndAndHoldUpNoOthers(t *testing.T) {
	s := newSite(t)
	statuses := map[string]int{"mail": http.StatusOK, "502": http.StatusBadGateway, "504": http.StatusGatewayTimeout, "429": http.StatusTooManyRequests}
	s.replyWith(func(_ http.Header, job jobs.Job) int { return statuses[job.Kind] })
	s.enqueue("502", 15)
	s.enqueue("504", 15)
	s.enqueue("mail", 20)
	s.startWorker("CANARYQ_MAX_ATTEMPTS", "2", "CANARYQ_CONCURRENCY", "5")
	s.trickle(30, "state = 'dead' AND attempts = 2 AND errors::text LIKE '%HTTP ' || kind || '%'")
	assert.Equal(t, 1, s.Count(t, `SELECT count(*) WHERE
		(SELECT max(started_at) FROM canaryq.jobs WHERE id BETWEEN 31 AND 50) < (SELECT min(finished_at) FROM canaryq.jobs WHERE state = 'dead')`),
		"the healthy jobs waited for the bad ones")

	s.enqueue("429", 1)
	s.trickle(1, "kind = '429' AND state = 'dead' AND attempts = 2")
	assert.Zero(t, s.jobs("kind = 'mail' AND (attempts > 1 OR state = 'dead')"))
	assert.Empty(t, s.received())
}

func TestOnlyTheJobThatKillsItsWorkerEndsUpDead(t *testing.T) {
	s := newSite(t)
	const others = 30
	kills := make(chan struct{}, 100)
	s.env["CANARYQ_HANDLER_URL"] = s.serve(func(_ http.ResponseWriter, r *http.Request) {
		job := decode[jobs.Job](t, r.Body)
		s.ran(job)
		if job.Kind == "killer" {
			kills <- struct{}{}
		}
		if job.Kind == "killer" || s.deliveries()[job.ID] == 1 {
			<-r.Context().Done()
		}
	})
	s.env = s.with("CANARYQ_LEASE", "3s", "CANARYQ_MAX_ATTEMPTS", "1")
	s.enqueue("mail", others/2)
	s.enqueue("killer", 1)
	s.enqueue("mail", others/2)
	process := s.startWorker()
	s.awaitDeliveries(others + 1)
	testenv.Eventually(t, "every job has ended", func() bool {
		select {
		case <-kills:
			process.Signal(syscall.SIGKILL)
			process = s.startWorker()
		default:
		}
		return s.jobs("state IN ('done', 'dead')") == others+1
	})
	assert.Equal(t, others, s.jobs("state = 'done' AND attempts = 1"))
	assert.Equal(t, 1, s.jobs("kind = 'killer' AND state = 'dead' AND errors::text LIKE '%lease expired%'"))
}

func TestAKilledWorkerLeavesNoCommandRunning(t *testing.T) {
	s := newSite(t)
	// The pipe stays open for as long as the command's child lives.
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	s.enqueue("mail", 1)
	process := s.startWorker("CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_COMMAND", "sleep 1; sleep 120 >"+pipe+" & wait")
	reader, err := os.Open(pipe)
	require.NoError(t, err)
	defer reader.Close()
	process.Signal(syscall.SIGKILL)
	killed := time.Now()
	_, err = io.ReadAll(reader)
	require.NoError(t, err)
	assert.Less(t, time.Since(killed), time.Minute)
}
