package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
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
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/worker"
)

func TestAHandlerThatFailsEveryJobIsFailing(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusInternalServerError} {
		t.Run(strconv.Itoa(code), func(t *testing.T) {
			s := newSite(t)
			var mended atomic.Bool
			settings := s.impatient()
			settings.HandlerURL = s.serve(func(w http.ResponseWriter, r *http.Request) {
				if job := decode[jobs.Job](t, r.Body); job.Kind == "invoice" && !mended.Load() {
					http.Error(w, string(job.Payload), code)
				}
			})
			s.enqueue("invoice", 8)
			s.enqueue("mail", 8) // Another kind's successes excuse nothing.
			s.run(worker.New(settings))
			s.awaitFirst(queue.Failing, queue.AttemptsFail, `"invoice"`, "HTTP "+strconv.Itoa(code))
			mended.Store(true)
			s.enqueue("invoice", 1)
			s.awaitHealthy()
		})
	}
}

func TestSlotsThatNeverComeFreeAreStuck(t *testing.T) {
	s := newSite(t)
	settings := s.impatient()
	settings.Concurrency = 2
	handler, release := hang(t)
	s.enqueue("report", 3)
	s.embed(settings, handler)
	s.awaitFirst(queue.Stalled, queue.SlotsStuck, `"report"`)
	release()
	s.awaitState(queue.Idle)
}

func TestSlotsAreStuckThoughTheJobsBehindThemExpire(t *testing.T) {
	s := newSite(t)
	settings := s.impatient()
	settings.Concurrency = 1
	handler, _ := hang(t)
	s.enqueue("code", 1)
	s.embed(settings, handler)
	s.awaitState(queue.Working)
	testenv.Eventually(t, "an alert", func() bool {
		s.sql(`SELECT canaryq.enqueue('code', queue => '{queue}', expires_at => now() + interval '2 s')`)
		return len(s.received()) > 0
	})
	s.awaitFirst(queue.Stalled, queue.SlotsStuck)
}

func TestJobsThatArriveFasterThanTheyFinishAreLate(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.Concurrency, settings.MaxWait = 1, 2*time.Second
	s.embed(settings, taking(250*time.Millisecond))
	s.awaitState(queue.Idle)
	testenv.Eventually(t, "an alert", func() bool { s.enqueue("mail", 2); return len(s.received()) > 0 })
	s.awaitFirst(queue.Late, queue.Backlog, "arrive at", "finish at", "drain in")
	s.sql(`DELETE FROM canaryq.jobs WHERE state = 'ready'`)
	s.awaitState(queue.Idle)
}

func TestAJobThatHigherPrioritiesKeepFromTheFrontIsLate(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.Concurrency, settings.MaxWait = 1, 2*time.Second
	s.sql(`SELECT canaryq.enqueue('urgent', queue => '{queue}', priority => 1) FROM generate_series(1, 400)`)
	s.enqueue("humble", 1)
	s.embed(settings, taking(time.Second/2))
	testenv.Eventually(t, "an alert", func() bool {
		for half := range 2 { // With all of them locked at once, a claim would take the humble job.
			s.Exec(t, `UPDATE canaryq.jobs SET run_at = now() WHERE kind = 'urgent' AND state = 'ready' AND id % 2 = $1`, half)
		}
		return len(s.received()) > 0
	})
	s.awaitFirst(queue.Late, queue.Backlog)
}

func TestAMistypedQueueIsWarnedOfOnceWhoeverIsLeft(t *testing.T) {
	s := newSite(t)
	typo := s.queue + "s"
	s.Exec(t, `SELECT canaryq.enqueue('k', queue => $1)`, typo)
	stopFirst, stopSecond := s.embed(s.impatient(), nil), s.embed(s.impatient(), nil)
	fired := s.awaitFirst(queue.Stalled, queue.Unserved, "Workers serve "+s.queue+":")
	assert.Equal(t, typo, fired.Queue)
	assert.Contains(t, testenv.Run(t, s.env, "queues").Stderr, "Workers serve "+s.queue+":")
	s.awaitState(queue.Idle)

	s.embed(s.impatient(), nil)
	stopFirst()
	stopSecond()
	s.cli("jobs", "cancel", "--all", "--queue", typo)
	assert.Equal(t, fired.Incident, s.awaitResolved().Incident)
	assert.Len(t, s.received(), 2)
}

func TestClaimsThatTimeOutAreStalled(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.StallAfter = 18 * time.Second // More than two claims take to time out.
	s.enqueue("mail", 1)
	s.sql(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); RETURN NEW; END';
		CREATE TRIGGER slow_audit BEFORE UPDATE ON canaryq.jobs FOR EACH ROW EXECUTE FUNCTION dawdle()`)
	s.embed(settings, nil)
	s.awaitFirst(queue.Stalled, queue.ClaimsFail, "slow_audit")
	s.sql(`CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()`)
	s.awaitState(queue.Idle)
}

func TestLeasesThatCannotBeRenewedAreReported(t *testing.T) {
	s := newSite(t)
	settings := s.impatient()
	settings.Lease = 6 * time.Second
	s.enqueue("report", 1)
	s.sql(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;
		CREATE TRIGGER moves_only BEFORE UPDATE ON canaryq.jobs FOR EACH ROW WHEN (OLD.state = NEW.state) EXECUTE FUNCTION refuse()`)
	handler, _ := hang(t)
	s.embed(settings, handler)
	s.awaitFirst(queue.Denied, queue.StatementRefused, "renew", "moves_only")
}

func ship(workflow.Context, jobs.Job) (bool, error) { return true, nil }

func TestATaskQueueThatNobodyPollsIsStalled(t *testing.T) {
	s := newSite(t)
	settings := s.impatient()
	settings.Concurrency, settings.HandlerWorkflow, settings.HandlerTaskQueue = 1, "Ship", s.queue+"-shipping"
	s.sql(`SELECT canaryq.enqueue('order', queue => '{queue}') FROM generate_series(1, 2)`)
	s.run(worker.New(settings))
	s.awaitFirst(queue.Stalled, queue.NoPoller, settings.HandlerTaskQueue)

	runWorkflow(s, settings.HandlerTaskQueue, "Ship", ship)
	s.awaitState(queue.Idle)
}

func TestAWorkflowTypeThatNoPollerKnowsIsStalled(t *testing.T) {
	s := newSite(t)
	settings := s.impatient()
	settings.HandlerWorkflow, settings.HandlerTaskQueue = "Shpi", s.queue+"-shipping"
	runWorkflow(s, settings.HandlerTaskQueue, "Ship", ship)
	s.sql(`SELECT canaryq.enqueue('order', queue => '{queue}') FROM generate_series(1, 3)`)
	s.run(worker.New(settings))
	s.awaitAlert("refused", func(a alert) bool { return a.Cause == queue.NoPoller && strings.Contains(a.Summary, "can run them") })
	s.cli("jobs", "cancel", "1", "2", "3")
	s.awaitState(queue.Idle)
}

func TestAPolicyOnCanaryqsOtherTablesIsBlindness(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	s.sql(`ALTER TABLE canaryq.schedules ENABLE ROW LEVEL SECURITY`)
	s.awaitFirst(queue.Blind, queue.TableHidden, "canaryq.schedules")
	s.enqueue("mail", 1)
	s.awaitDoneOnce(1)

	stop()
	s.sql(`DO $$DECLARE t text; BEGIN FOR t IN SELECT tablename FROM pg_tables WHERE schemaname = 'canaryq' LOOP
		EXECUTE format('ALTER TABLE canaryq.%I ENABLE ROW LEVEL SECURITY', t); END LOOP; END$$`)
	restarted := time.Now()
	s.embed(s.config(), nil)
	status := s.awaitProofAfter(restarted)
	assert.Equal(t, queue.TableHidden, status.Cause)
	assert.Contains(t, status.Summary, "canaryq.mappings")
	assert.NotNil(t, status.Incident)
	assert.Contains(t, testenv.Run(t, s.env, "check").Stdout, "table_hidden")
	assert.Contains(t, testenv.Run(t, s.env, "queues").Stderr, "canaryq.mappings")
}

func TestAScheduleThatMakesNoJobIsStalled(t *testing.T) {
	s := newSite(t)
	s.sql(`INSERT INTO canaryq.schedules (queue, name, cron, zone, job, next_run_at) VALUES
			('{queue}', 'digest', '0 0 1 1 *', 'UTC', '{"kind": "digest", "queue": "{queue}"}', now());
		ALTER TABLE canaryq.jobs ADD CONSTRAINT no_digests CHECK (kind <> 'digest')`)
	s.embed(s.impatient(), nil)
	s.awaitFirst(queue.Stalled, queue.ScheduleMissed, `"digest"`, "check constraint")
	s.sql(`ALTER TABLE canaryq.jobs DROP CONSTRAINT no_digests`)
	s.awaitDoneOnce(1)
	s.awaitState(queue.Idle)
}

func TestAnOrderIsFineUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	for order, c := range map[string]struct{ table, says string }{"pause": {"pauses", `paused by "ada"`}, "stop": {"stops", "stopped"}} {
		t.Run(order, func(t *testing.T) {
			s := newSite(t)
			settings := s.impatient()
			settings.MaxWait = time.Second
			s.embed(settings, nil)
			s.awaitState(queue.Idle)
			if order == "pause" {
				s.answered("pause", "--by", "ada")
			} else {
				s.answered("stop")
			}
			s.enqueue("mail", 3)
			assert.Never(t, func() bool { return len(s.received()) > 0 }, scenarioGrace+2*time.Second, 100*time.Millisecond)
			s.sql(`UPDATE canaryq.` + c.table + ` SET since = now() - interval '25 hours'`)
			s.awaitFirst(queue.Late, queue.LongPause, c.says, "25h ago", "3 due jobs")
			s.answered(map[string]string{"pause": "resume", "stop": "start"}[order])
			s.awaitResolved()
			assert.Len(t, s.received(), 2)
		})
	}
}

func TestAProducerThatStopsMakesTheQueueQuiet(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.ExpectJobEvery = time.Hour
	s.enqueue("mail", 1)
	s.sql(`UPDATE canaryq.jobs SET created_at = now() - interval '2 hours'; SELECT canaryq.enqueue('k', queue => 'other', run_at => 'infinity')`)
	s.embed(settings, nil)
	s.awaitFirst(queue.Quiet, queue.NoArrivals, "for 2h")
	s.enqueue("mail", 1)
	s.awaitHealthy()
}

func TestAnAdoptedTableGetsTheSameAccount(t *testing.T) {
	s := newSite(t)
	s.sql(ordersSQL)
	s.adoptOrders(nil)
	settings := s.impatient()
	settings.ExpectJobEvery = 2 * scenarioGrace
	var mended atomic.Bool
	s.embed(settings, func(context.Context, jobs.Job) error {
		if mended.Load() {
			return nil
		}
		return jobs.RetryAfter(errors.New("4111-secret"), time.Second)
	})
	s.awaitAlert("failing", func(a alert) bool { return a.Cause == queue.AttemptsFail })
	mended.Store(true)
	s.awaitState(queue.Quiet)
	testenv.Eventually(t, "new rows end the quiet", func() bool {
		s.sql(`INSERT INTO orders (step, due) VALUES ('new', now())`)
		status, err := s.controls.Status(t.Context())
		return err == nil && status.Healthy()
	})
}

func TestWhyAndQueuesNeedNoTemporal(t *testing.T) {
	s := newSite(t)
	s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	s.answered("pause", "--by", "ada")
	s.enqueue("mail", 1)
	away := s.with("TEMPORAL_ADDRESS", testenv.FreeAddress(t))
	answer := decode[explain.Answer](t, strings.NewReader(s.cliIn(away, "why", "1", "--json")))
	assert.Equal(t, queue.ReasonPaused, answer.Reason)
	assert.Contains(t, answer.Summary, "paused by ada")
	listed := decode[[]explain.Overview](t, strings.NewReader(s.cliIn(away, "queues", "--json")))
	require.Len(t, listed, 1)
	assert.Equal(t, queue.Paused, listed[0].State)
	assert.Equal(t, 1, listed[0].Due)
}

func TestOrdinaryTroubleIsNoIncident(t *testing.T) {
	t.Parallel()
	errBroke := errors.New("it broke")
	for name, play := range map[string]func(*site, worker.Config){
		"three jobs in ten fail": func(s *site, settings worker.Config) {
			s.embed(settings, func(_ context.Context, job jobs.Job) error {
				id, _ := strconv.ParseUint(job.ID, 10, 64)
				if rand.New(rand.NewPCG(id, uint64(job.Attempt))).IntN(10) < 3 {
					return errBroke
				}
				return nil
			})
			s.enqueue("mail", 200)
			testenv.Eventually(s.t, "most are done", func() bool { return s.jobs("state = 'done'") > 170 })
		},
		"poison among good jobs": func(s *site, settings worker.Config) {
			s.enqueue("poison", 1)
			s.enqueue("mail", 30)
			s.embed(settings, func(_ context.Context, job jobs.Job) error {
				if slices.Contains([]string{"1", "31"}, job.ID) {
					return jobs.RetryAfter(errBroke, time.Second/2)
				}
				return nil
			})
			s.awaitJobs(29, "state = 'done'")
		},
		"an old backlog drains in time": func(s *site, settings worker.Config) {
			settings.Concurrency = 2
			s.sql(`SELECT canaryq.enqueue('mail', queue => '{queue}', run_at => now() - interval '1 day') FROM generate_series(1, 120)`)
			s.embed(settings, taking(100*time.Millisecond))
			s.awaitJobs(120, "state = 'done'")
		},
		"a backlog of jobs that are known to be slow": func(s *site, settings worker.Config) {
			settings.Concurrency = 1
			s.enqueue("report", 4)
			s.sql(`UPDATE canaryq.jobs SET state = 'done', started_at = now() - interval '10 min', finished_at = now() WHERE id = 1`)
			handler, _ := hang(s.t)
			s.embed(settings, handler)
			s.awaitJobs(1, "state = 'running'")
		},
		"long jobs with none waiting": func(s *site, settings worker.Config) {
			settings.Concurrency = 3
			s.enqueue("report", 3)
			handler, _ := hang(s.t)
			s.embed(settings, handler)
			s.awaitJobs(3, "state = 'running'")
		},
		"a rolling deploy": func(s *site, settings worker.Config) {
			settings.Concurrency, settings.ShutdownGrace = 1, time.Minute
			s.enqueue("report", 1)
			handler, release := hang(s.t)
			stopOld := s.embed(settings, handler)
			s.awaitJobs(1, "state = 'running'")
			var stopping sync.WaitGroup
			stopping.Go(stopOld)
			s.enqueue("mail", 60)
			s.embed(settings, taking(100*time.Millisecond))
			s.awaitJobs(60, "state = 'done'")
			release()
			stopping.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			play(s, s.impatient())
			s.assertStaysHealthy()
		})
	}
}
