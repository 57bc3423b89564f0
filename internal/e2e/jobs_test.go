package e2e

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/worker"
)

func TestWhatAGoHandlerDoesDecidesItsJobAlone(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.MaxAttempts, settings.Concurrency = 2, 2
	w := worker.New(settings)
	var wrapped, snoozes atomic.Int32
	w.Use(func(next jobs.Handler) jobs.Handler {
		return func(ctx context.Context, job jobs.Job) error { wrapped.Add(1); return next(ctx, job) }
	})
	atOnce := worker.WithRetry(func(jobs.Job) time.Duration { return 0 })
	returning := func(err error) jobs.Handler { return func(context.Context, jobs.Job) error { return err } }
	cases := map[string]struct {
		handler jobs.Handler
		want    string
	}{
		"succeeds":  {returning(nil), `state = 'done' AND attempts = 1 AND errors IS NULL`},
		"fails":     {returning(errors.New("4111-secret")), `state = 'dead' AND attempts = 2 AND errors -> 1 ->> 'error' = '4111-secret'`},
		"permanent": {returning(jobs.Permanent(errors.New("no"))), `state = 'dead' AND attempts = 1`},
		"later":     {returning(jobs.RetryAfter(errors.New("no"), time.Hour)), `state = 'scheduled' AND attempts = 1 AND run_at > now() + '50 min'`},
		"garbles":   {returning(errors.New("\x00\xff" + strings.Repeat("x", 5<<20))), `state = 'dead' AND length(errors::text) < 5000`},
		"typed nil": {returning((*url.Error)(nil)), `state = 'dead' AND errors::text LIKE '%panic%'`},
		"panics":    {func(context.Context, jobs.Job) error { panic("boom") }, `state = 'dead' AND errors::text LIKE '%panic: boom%jobs_test.go%'`},
		"exits":     {func(context.Context, jobs.Job) error { runtime.Goexit(); return nil }, `state = 'dead'`},
		"mistyped":  {jobs.Typed(func(context.Context, jobs.Job, int) error { return nil }), `state = 'dead' AND attempts = 1`},
		"times out": {func(ctx context.Context, _ jobs.Job) error { <-ctx.Done(); return ctx.Err() }, `state = 'dead' AND errors::text LIKE '%timed out after 500ms%'`},
		"hangs":     {func(context.Context, jobs.Job) error { <-t.Context().Done(); return nil }, `state = 'dead' AND errors::text LIKE '%did not return%'`},
		"snoozes": {func(context.Context, jobs.Job) error {
			if snoozes.Add(1) <= 3 {
				return jobs.Snooze(10 * time.Millisecond)
			}
			return nil
		}, `state = 'done' AND attempts = 1`},
	}
	for kind, c := range cases {
		w.Handle(kind, c.handler, atOnce)
		s.Exec(t, `SELECT canaryq.enqueue($1, queue => $2, timeout => CASE WHEN $1 IN ('times out', 'hangs') THEN interval '500ms' END)`, kind, s.queue)
	}
	s.run(w)
	for kind, c := range cases {
		s.awaitJobs(1, "kind = '"+kind+"' AND "+c.want)
	}
	assert.GreaterOrEqual(t, int(wrapped.Load()), len(cases))
	assert.NotContains(t, s.history(queue.OrchestratorID(s.queue), "").String(), "4111-secret")
	assert.Empty(t, s.received())
}

func TestEverySlotIsUsedAndNoMore(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.Concurrency = 7
	release := make(chan struct{})
	defer close(release)
	var running, most atomic.Int32
	for range 2 {
		s.embed(settings, func(context.Context, jobs.Job) error {
			most.Store(max(most.Load(), running.Add(1)))
			<-release
			running.Add(-1)
			return nil
		})
	}
	s.enqueue("slow", 30)
	testenv.Eventually(t, "both workers are full", func() bool { return running.Load() == 14 })
	release <- struct{}{}
	s.awaitJobs(1, "state = 'done'")
	s.awaitJobs(14, "state = 'running'")
	assert.LessOrEqual(t, most.Load(), int32(14))
}

// hangingHandler holds each job until it is let go or its request is cut off.
func (s *site) hangingHandler() (letGo func(), cutOff *atomic.Int32) {
	release, cutOff := make(chan struct{}), new(atomic.Int32)
	s.env["CANARYQ_HANDLER_URL"] = s.serve(func(_ http.ResponseWriter, r *http.Request) {
		job := decode[jobs.Job](s.t, r.Body)
		s.ran(job)
		wait := release
		if job.Kind == "endless" {
			wait = nil
		}
		select {
		case <-wait:
		case <-r.Context().Done():
			cutOff.Add(1)
		}
	})
	return sync.OnceFunc(func() { close(release) }), cutOff
}

func TestSIGTERMFinishesRunningJobsAndReleasesTheRest(t *testing.T) {
	s := newSite(t)
	letGo, _ := s.hangingHandler()
	s.enqueue("endless", 1)
	s.enqueue("brief", 5)
	process := s.startWorker("CANARYQ_CONCURRENCY", "3", "CANARYQ_SHUTDOWN_GRACE", "4s")
	s.awaitDeliveries(3)
	process.Signal(syscall.SIGTERM)
	s.awaitOutput(process, "stopping")
	letGo()
	assert.Zero(t, process.Wait(t))
	assert.Equal(t, []int{2, 4}, []int{s.jobs("state = 'done'"), s.jobs("state = 'ready' AND attempts = 0")})
}

func TestAJobLongerThanItsLeaseRunsOnce(t *testing.T) {
	s := newSite(t)
	letGo, _ := s.hangingHandler()
	s.env["CANARYQ_DATABASE_URL"] = testenv.PgBouncer(t, s.Database, s.role)
	s.startWorker("CANARYQ_LEASE", "10s")
	s.enqueue("long", 1)
	s.awaitJobs(1, "state = 'running'")
	s.rollOver()
	s.awaitJobs(1, "state = 'running' AND now() - started_at > '11s'")
	assert.Equal(t, 1, s.awaitState(queue.Working).Counts.Running+s.awaitState(queue.Working).Counts.Due)
	letGo()
	s.awaitDoneOnce(1)

	// The rest of the main job, behind the pooler.
	s.sql(blindfold)
	s.enqueue("mail", 2)
	s.awaitFiring(queue.Blind)
	s.sql(unblindfold)
	s.awaitDoneOnce(3)
}

func TestCancelReachesARunningHandler(t *testing.T) {
	s := newSite(t)
	_, cutOff := s.hangingHandler()
	s.startWorker()
	id := s.cli("enqueue", "endless")
	s.awaitDeliveries(1)
	assert.Equal(t, "Cancelled 1 job.", s.cli("jobs", "cancel", id))
	testenv.Eventually(t, "the handler is cut off", func() bool { return cutOff.Load() == 1 })
	s.awaitState(queue.Idle)
	assert.Equal(t, 1, s.jobs("state = 'cancelled'"))
	assert.Equal(t, 1, testenv.Run(t, s.env, "jobs", "cancel", id).Code)
}

func TestAnEndpointThatIsDownBurnsNoAttempts(t *testing.T) {
	s := newSite(t)
	address := testenv.FreeAddress(t)
	s.enqueue("mail", 50)
	s.startWorker("CANARYQ_HANDLER_URL", "http://"+address, "CANARYQ_STALL_AFTER", "1s", "CANARYQ_MAX_ATTEMPTS", "1")
	assert.Equal(t, queue.HandlerDown, s.awaitFiring(queue.Stalled).Cause)

	// It comes back behind a gateway, which at first answers for it.
	var probes atomic.Int32
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if probes.Add(1) == 1 {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			s.ran(decode[jobs.Job](t, r.Body))
		}))
	}()
	s.awaitDoneOnce(50)
	assert.Equal(t, 50, s.jobs("attempts = 1"))
	s.awaitState(queue.Idle)
}

func TestAnEndpointThatNeverAnswersIsReported(t *testing.T) {
	s := newSite(t)
	letGo, _ := s.hangingHandler()
	s.enqueue("mail", 8)
	s.startWorker("CANARYQ_JOB_TIMEOUT", "2s", "CANARYQ_STALL_AFTER", "1s")
	assert.Equal(t, queue.HandlerHung, s.awaitFiring(queue.Stalled).Cause)
	letGo()
	s.awaitJobs(8, "state = 'done'")
	s.awaitState(queue.Idle)
}

func TestAKindThatNobodyHandlesWaitsAndIsReported(t *testing.T) {
	s := newSite(t)
	start := func(kind string) {
		settings := s.config()
		settings.StallAfter = time.Second
		w := worker.New(settings)
		w.Handle(kind, func(_ context.Context, job jobs.Job) error { s.ran(job); return nil })
		s.run(w)
	}
	start("mail")
	s.enqueue("fax", 2)
	s.enqueue("mail", 2)
	fired := s.awaitFiring(queue.Stalled)
	assert.Equal(t, queue.NoHandler, fired.Cause)
	assert.Contains(t, fired.Summary, `"fax"`)
	s.awaitDoneOnce(2)
	start("fax")
	s.awaitDoneOnce(4)
	s.awaitState(queue.Idle)
}

func TestOneWorkerServesSeveralQueuesAndRemovesOldJobs(t *testing.T) {
	s := newSite(t)
	s.startWorker("CANARYQ_QUEUE", s.queue+", "+s.queue+".b", "CANARYQ_KEEP_DONE", "1s")
	s.cli("enqueue", "mail", "--delay", "1s")
	s.cli("enqueue", "mail", "--queue", s.queue+".b")
	s.awaitDeliveries(2)
	s.awaitJobs(1, "true")
	assert.Equal(t, 1, s.jobs("state = 'canary'"))
}

func TestTheListenerComesBack(t *testing.T) {
	s := newSite(t)
	s.embed(s.config(), nil)
	const listeners = `FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN canaryq'`
	for range 2 {
		testenv.Eventually(t, "the worker listens", func() bool { return s.Count(t, `SELECT count(*) `+listeners) == 1 })
		s.sql(`SELECT pg_terminate_backend(pid, 5000) ` + listeners)
	}
}
