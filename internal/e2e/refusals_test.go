package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
