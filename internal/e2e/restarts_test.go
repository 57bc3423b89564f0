package e2e

import (
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// handlerDown sets workers up with a handler that refuses connections, and counts their dead-man pings.
func (s *site) handlerDown(grace time.Duration) (settings []string, pings *atomic.Int32) {
	pings = new(atomic.Int32)
	s.enqueue("mail", 3)
	return []string{
		"CANARYQ_HANDLER_URL", "http://" + testenv.FreeAddress(s.t), "CANARYQ_STALL_AFTER", grace.String(), "CANARYQ_LEASE", "3s",
		"CANARYQ_HEARTBEAT_URL", s.serve(func(http.ResponseWriter, *http.Request) { pings.Add(1) }),
	}, pings
}

// awaitSighting waits until a worker has noted that the handler is down, later than at.
func (s *site) awaitSighting(at time.Time) {
	s.t.Helper()
	testenv.Eventually(s.t, "a sighting", func() bool {
		return s.Count(s.t, `SELECT count(*) FROM canaryq.troubles WHERE cause = 'handler_down' AND seen_at > $1`, at) > 0
	})
}

func TestARestartResolvesNoIncident(t *testing.T) {
	s := newSite(t)
	settings, pings := s.handlerDown(time.Second)
	worker := s.startWorker(settings...)
	fired := s.awaitFirst(queue.Stalled, queue.HandlerDown)
	worker.Signal(syscall.SIGTERM)
	worker.Wait(t)
	pings.Store(0)

	// By its own grace, this one would be healthy for longer than a resolution takes.
	worker = s.startWorker(append(settings, "CANARYQ_STALL_AFTER", "1m")...)
	s.awaitSighting(time.Now().Add(12 * time.Second))
	assert.False(t, slices.ContainsFunc(s.received(), func(a alert) bool { return a.Status == "resolved" }))
	assert.Zero(t, pings.Load())
	worker.Signal(syscall.SIGTERM)
	worker.Wait(t)

	s.startWorker()
	assert.Equal(t, fired.Incident, s.awaitResolved().Incident)
	assert.Zero(t, s.Count(t, `SELECT count(*) FROM canaryq.troubles`))
}

func TestWorkersThatEachLiveForLessThanTheGraceStillAlert(t *testing.T) {
	s := newSite(t)
	const grace = 10 * time.Second
	settings, pings := s.handlerDown(grace)
	for life := 0; s.Count(t, `SELECT count(*) FROM canaryq.troubles WHERE alarming`) == 0 && life < 20; life++ {
		worker := s.startWorker(settings...)
		s.awaitSighting(time.Now().Add(time.Second))
		worker.Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[life%2])
		worker.Wait(t)
		if life == 0 { // The first was healthy until it had tried a job.
			pings.Store(0)
		}
	}
	s.startWorker(append(settings, "CANARYQ_STALL_AFTER", "1h")...)
	s.awaitFirst(queue.Stalled, queue.HandlerDown, "It was first seen")
	assert.Zero(t, pings.Load())
}

func TestACheckThatTimesOutStopsNoWork(t *testing.T) {
	s := newSite(t)
	s.sql(`SELECT canaryq.enqueue('bulk', queue => '{queue}') FROM generate_series(1, 20000);
		SELECT canaryq.enqueue('orphan', queue => '{queue}', priority => 1);
		SELECT canaryq.enqueue('later', queue => '{queue}', priority => 1, run_at => now() + interval '1 hour');
		CREATE FUNCTION admit() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); RETURN true; END';
		ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY slow ON canaryq.jobs USING (admit());
		UPDATE canaryq.jobs SET state = 'running', attempts = 1, lease_token = 1, lease_until = now() + interval '1 hour'
			WHERE kind = 'orphan'`)
	settings := s.impatient()
	settings.Concurrency = 2
	s.embed(settings, taking(50*time.Millisecond))
	s.awaitFirst(queue.Stalled, queue.CheckFailed)

	done := s.jobs("state = 'done'")
	s.sql(`UPDATE canaryq.jobs SET run_at = now() + interval '1 s' WHERE kind = 'later';
		UPDATE canaryq.jobs SET lease_until = now() WHERE kind = 'orphan'`)
	s.awaitJobs(2, "state = 'done' AND kind <> 'bulk'")
	testenv.Eventually(t, "more jobs are done", func() bool { return s.jobs("state = 'done'") > done+50 })
}
