package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

func TestAQueueWithNoWorkerHasItsJobsExpiredAndRemovedByAnother(t *testing.T) {
	s := newSite(t)
	settings := s.config()
	settings.Queues, settings.KeepDone = []string{s.queue + "-archive"}, 365*24*time.Hour
	stop := s.embed(settings, nil)
	testenv.Eventually(t, "its settings are on record", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.queue_settings`) == 1 })
	stop()
	s.sql(`INSERT INTO canaryq.jobs (kind, queue, state, finished_at) VALUES
		('kept', '{queue}-archive', 'done', now() - interval '90 days'), ('old', '{queue}-archive', 'done', now() - interval '400 days'),
		('old', 'retired', 'done', now() - interval '90 days'), ('old', 'retired', 'dead', now() - interval '90 days'),
		('kept', 'retired', 'dead', now() - interval '2 days');
		SELECT canaryq.enqueue('child', queue => '{queue}',
			after => ARRAY[canaryq.enqueue('parent', queue => 'retired', expires_at => now() + interval '1 s')])`)

	s.startWorker()
	s.awaitJobs(2, `state = 'cancelled'`)
	s.awaitJobs(0, `kind = 'old'`)
	assert.Equal(t, 2, s.jobs(`kind = 'kept'`))
}

func TestRepeatsPutADebouncedJobOffForNoLongerThanItsMost(t *testing.T) {
	s := newSite(t)
	s.startWorker("CANARYQ_MAX_WAIT", "2s")
	line := filepath.Join(t.TempDir(), "job.jsonl")
	require.NoError(t, os.WriteFile(line, []byte(`{"kind": "line", "debounce_key": "line", "debounce_max": "1s"}`), 0o600))
	testenv.Eventually(t, "MAX_WAIT is on record", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.queue_settings`) == 1 })
	for _, delay := range []string{"10m", "1h", "2h"} {
		s.cli("enqueue", "default", "--debounce-key", "default", "--delay", delay)
		s.cli("enqueue", "flag", "--debounce-key", "flag", "--delay", delay, "--debounce-max", "1500ms")
		s.cli("enqueue", "--file", line, "--delay", delay)
	}
	shown := decode[admin.Record](t, strings.NewReader(s.cli("jobs", "show", "2", "--json")))
	assert.Equal(t, new("1.5s"), shown.DebounceMax)
	for kind, most := range map[string]string{"default": "2 s", "flag": "1.5 s", "line": "1 s"} {
		assert.Equal(t, 1, s.jobs(`kind = '`+kind+`' AND run_at = first_run_at + '`+most+`'`), kind)
	}
}

func TestASequenceWaitsForItsSuspendedRun(t *testing.T) {
	s := newSite(t)
	w := worker.New(s.config())
	w.Handle("ask", func(ctx context.Context, _ jobs.Job) error { return jobs.Sleep(ctx, "think", time.Hour) })
	w.Handle("tell", func(context.Context, jobs.Job) error { return nil })
	s.run(w)
	lines := filepath.Join(t.TempDir(), "lines.jsonl")
	require.NoError(t, os.WriteFile(lines, []byte("1\n2\n"), 0o600))
	s.cli("enqueue", "ask", "--sequence-key", "talk")
	s.cli("enqueue", "tell", "--file", lines, "--sequence-key", "talk")
	s.cli("enqueue", "tell", "--sequence-key", "other")
	testenv.Eventually(t, "only the other sequence goes on", func() bool { return s.jobs(`state = 'waiting'`) == 3 && s.jobs(`state = 'done'`) == 1 })
	assert.Regexp(t, `sequence key +talk`, s.cli("jobs", "show", "3"))

	s.cli("jobs", "cancel", "1")
	testenv.Eventually(t, "the rest have run", func() bool { return s.jobs(`state = 'done'`) == 3 })
	assert.Equal(t, 1, s.jobs(`id = 3 AND started_at > (SELECT finished_at FROM canaryq.jobs WHERE id = 2)`))
}

func TestAnExpiryHoldsUntilAHandlerHasReallyHadTheJob(t *testing.T) {
	s := newSite(t)
	var recovered atomic.Bool
	w := worker.New(s.config())
	w.Handle("refused", func(context.Context, jobs.Job) error { return jobs.Unavailable(errors.New("it is down")) })
	w.Handle("begun", func(ctx context.Context, _ jobs.Job) error {
		if recovered.Load() {
			return nil
		}
		return errors.Join(jobs.SaveCheckpoint(ctx, 1), jobs.Unavailable(errors.New("it went down")))
	})
	s.sql(`SELECT canaryq.enqueue(kind, queue => '{queue}', expires_at => now() + interval '1 hour') FROM unnest('{refused,begun}'::text[]) kind`)
	s.run(w)
	s.awaitJobs(2, `setbacks IS NOT NULL`)
	s.sql(`UPDATE canaryq.jobs SET expires_at = now() WHERE id <> 0`)
	s.awaitJobs(1, `kind = 'refused' AND state = 'cancelled'`)
	recovered.Store(true)
	s.awaitJobs(1, `kind = 'begun' AND state = 'done'`)
}

func TestInAnOrderedGroupTheNextJobStartsOnceACancelledOneHasStopped(t *testing.T) {
	s := newSite(t)
	s.cli("limit", "set", "--ordered")
	const windingUp = 300 * time.Millisecond
	var running atomic.Int32
	runWorkflow(s, s.queue+"-steps", "Step", func(ctx workflow.Context, _ jobs.Job) (bool, error) {
		running.Store(1)
		ctx.Done().Receive(ctx, nil)
		time.Sleep(windingUp)
		running.Store(0)
		return false, ctx.Err()
	})
	w := worker.New(s.config())
	w.HandleWorkflow("workflow", "Step", s.queue+"-steps")
	w.Handle("go", func(ctx context.Context, _ jobs.Job) error {
		running.Store(1)
		<-ctx.Done()
		time.Sleep(windingUp)
		running.Store(0)
		return ctx.Err()
	})
	w.Handle("next", func(context.Context, jobs.Job) error {
		assert.Zero(t, running.Load(), "handlers that are still running")
		return nil
	})
	s.run(w)
	for i, kind := range []string{"go", "workflow"} {
		first := s.cli("enqueue", kind, "--group", "acme")
		s.cli("enqueue", "next", "--group", "acme")
		testenv.Eventually(t, "it runs", func() bool { return running.Load() == 1 })
		s.cli("jobs", "cancel", first)
		s.awaitJobs(i+1, `state = 'done'`)
	}
}

func TestJSONThatIsNestedTooDeeplyStopsNoOtherJob(t *testing.T) {
	s := newSite(t)
	s.sql(`SELECT canaryq.enqueue('parent', queue => '{queue}') FROM generate_series(1, 2);
		UPDATE canaryq.jobs SET state = 'done', finished_at = now(),
			result = (repeat('[', CASE id WHEN 1 THEN 9999 ELSE 1 END) || repeat(']', CASE id WHEN 1 THEN 9999 ELSE 1 END))::jsonb WHERE id <> 0;
		SELECT canaryq.enqueue('child', queue => '{queue}', after => ARRAY[parent]) FROM unnest('{2,1,2}'::bigint[]) parent`)
	s.startWorker()
	s.awaitJobs(2, `kind = 'child' AND state = 'done'`)
	s.awaitJobs(1, `kind = 'child' AND state = 'dead'`)
	assert.Contains(t, s.cli("jobs", "show", "4"), "nested too deeply")
	assert.Empty(t, s.received())
}
