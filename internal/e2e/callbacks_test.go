package e2e

import (
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

// A laterSite has a server, and a handler that finishes every job later.
type laterSite struct {
	*site
	server    *testenv.Process
	callbacks sync.Map // By kind and attempt.
}

type delivery struct {
	kind    string
	attempt int
}

func newLaterSite(t *testing.T) *laterSite {
	s, address := &laterSite{site: newSite(t)}, testenv.FreeAddress(t)
	var snoozed sync.Once
	s.env = s.with("CANARYQ_API_ADDRESS", address, "CANARYQ_API_URL", "http://"+address+"/ops/", "CANARYQ_VIEWER_TOKEN", "0123456789abcdef",
		"CANARYQ_CONCURRENCY", "1", "CANARYQ_STALL_AFTER", "2s",
		"CANARYQ_HANDLER_URL", s.serve(func(w http.ResponseWriter, r *http.Request) {
			job := decode[struct {
				jobs.Job
				Callback string
			}](t, r.Body)
			s.ran(job.Job)
			w.Header().Set("Canaryq-Finish", "later")
			switch job.Kind {
			case "quick":
				assert.Equal(t, http.StatusOK, s.tell(job.Callback, `{"result": 1}`))
			case "quick to fail":
				assert.Equal(t, http.StatusOK, s.tell(job.Callback, `{"error": "at once", "permanent": true}`))
			case "mixed":
				if strings.HasSuffix(job.ID, "0") {
					assert.Equal(t, http.StatusOK, s.tell(job.Callback, `{"error": "at once", "permanent": true}`))
				}
			case "snoozes":
				snoozed.Do(func() { w.Header().Set("Canaryq-Snooze", "0.1") })
				w.Header().Del("Canaryq-Finish")
			}
			s.callbacks.Store(delivery{job.Kind, job.Attempt}, job.Callback)
		}))
	s.server = testenv.Start(t, s.env, "serve")
	s.awaitOutput(s.server, "serving the API")
	return s
}

func (s *laterSite) callback(kind string, attempt int) string {
	s.t.Helper()
	var url string
	testenv.Eventually(s.t, "the handler gets "+kind, func() bool {
		found, ok := s.callbacks.Load(delivery{kind, attempt})
		url, _ = found.(string)
		return ok
	})
	return url
}

func (s *laterSite) tell(callback, body string) int {
	response, err := http.Post(callback, "application/json", strings.NewReader(body))
	if !assert.NoError(s.t, err) {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestAHandlerFinishesAJobLater(t *testing.T) {
	s := newLaterSite(t)
	s.sql(`SELECT canaryq.enqueue(kind, queue => '{queue}') FROM unnest(ARRAY['slow', 'fails', 'cancelled', 'quick', 'quick to fail', 'snoozes']) kind;
		SELECT canaryq.enqueue('forgotten', queue => '{queue}', timeout => '3s', max_attempts => 1);
		SELECT canaryq.enqueue('child', queue => '{queue}', after => ARRAY[1::bigint])`)
	first := s.startWorker("CANARYQ_LEASE", "2s")
	slow, fails, cancelled, forgotten := s.callback("slow", 1), s.callback("fails", 1), s.callback("cancelled", 1), s.callback("forgotten", 1)
	s.awaitJobs(2, `state = 'done' AND attempts = 1 AND (kind = 'quick' AND result = '1' OR kind = 'snoozes')`)
	s.awaitJobs(1, `kind = 'quick to fail' AND state = 'dead' AND errors -> 0 ->> 'error' LIKE '%at once'`)
	s.awaitJobs(0, `lease_token > 0`)
	first.Signal(os.Kill)
	assert.Contains(t, s.cli("why", "1"), "waits for its callback")

	second := s.startWorker()
	s.awaitJobs(1, `kind = 'forgotten' AND state = 'dead' AND errors -> 0 ->> 'error' LIKE 'timed out%'`)
	assert.Equal(t, http.StatusGone, s.tell(forgotten, `{}`))
	s.cli("jobs", "cancel", "3")
	assert.Equal(t, http.StatusGone, s.tell(cancelled, `{"progress": 1}`))

	assert.Equal(t, http.StatusOK, s.tell(fails, `{"error": "no luck"}`))
	assert.Equal(t, http.StatusGone, s.tell(fails, `{}`))
	again := s.callback("fails", 2)
	assert.Equal(t, http.StatusGone, s.tell(fails, `{}`), "it was for the first attempt")
	assert.Equal(t, http.StatusOK, s.tell(again, `{"snooze": 3600}`))
	s.awaitJobs(1, `kind = 'fails' AND state = 'scheduled' AND attempts = 1 AND run_at > now() + '59 minutes' AND errors -> 0 ->> 'error' = 'no luck'`)

	for _, unclear := range []string{`{"eror": "x"}`, `{"error": "x", "result": 1}`, `null`, `"done"`, `{"permanent": true}`, `{"snooze": -1}`} {
		assert.Equal(t, http.StatusUnprocessableEntity, s.tell(slow, unclear), unclear)
	}
	assert.Equal(t, http.StatusGone, s.tell(slow[:len(slow)-3], `{}`))
	assert.Equal(t, http.StatusOK, s.tell(slow, `{"progress": {"page": 2}}`))
	assert.Equal(t, 1, s.jobs(`kind = 'slow' AND state = 'running' AND attempts = 1 AND progress = '{"page": 2}'`))
	assert.Equal(t, http.StatusOK, s.tell(slow, `{"result": {"pages": 3}, "error": null}`))
	assert.Equal(t, 1, s.jobs(`kind = 'slow' AND state = 'done' AND result = '{"pages": 3}'`))
	assert.Equal(t, http.StatusGone, s.tell(slow, `{}`))
	s.callback("child", 1)

	assert.Equal(t, 1, s.deliveries()["1"])
	assert.Empty(t, s.received())
	for _, written := range []string{first.Output(), second.Output(), s.server.Output(), s.history(queue.OrchestratorID(s.queue), "").String()} {
		assert.NotContains(t, written, path.Base(slow))
		assert.NotContains(t, written, "no luck")
	}
}

func TestACallbackForAHiddenJobIsToldToTryAgain(t *testing.T) {
	s := newLaterSite(t)
	s.enqueue("slow", 1)
	s.startWorker()
	slow := s.callback("slow", 1)
	s.sql(blindfold)
	assert.Equal(t, http.StatusServiceUnavailable, s.tell(slow, `{}`))
	s.sql(unblindfold)
	assert.Equal(t, http.StatusOK, s.tell(slow, `{}`))
	s.awaitDoneOnce(1)
}

func TestRowsOfAnAdoptedTableAreFinishedLaterWithinALimit(t *testing.T) {
	s := newLaterSite(t)
	s.sql(`CREATE TABLE tasks (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), kind text, payload jsonb, result jsonb,
			status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')), created_at timestamptz NOT NULL DEFAULT clock_timestamp());
		GRANT SELECT, UPDATE ON tasks TO {worker};
		INSERT INTO tasks (kind) VALUES ('a'), ('b'), ('taken back'), ('last')`)
	s.cliAsAdmin("adopt", "tasks", "--worker-role", s.role, "--result", "result", "--apply")
	s.cli("limit", "set", "--concurrency", "3")
	s.startWorker()
	a, b, takenBack := s.callback("a", 1), s.callback("b", 1), s.callback("taken back", 1)
	id := testenv.Scalar[string](t, s.Database, `SELECT id::text FROM tasks WHERE kind = 'a'`)
	testenv.Eventually(t, "why explains it", func() bool { return strings.Contains(s.cli("why", id), "waits for its callback") })
	s.awaitProofAfter(time.Now().Add(5 * time.Second))
	assert.Len(t, s.deliveries(), 3, "the limit counts jobs that wait for their callbacks")
	assert.Empty(t, s.received())

	assert.Equal(t, http.StatusOK, s.tell(a, `{"progress": 50}`))
	assert.Equal(t, http.StatusOK, s.tell(a, `{"result": [1]}`))
	assert.Equal(t, 1, s.Count(t, `SELECT count(*) FROM tasks WHERE kind = 'a' AND status = 'done' AND result = '[1]'`))
	s.callback("last", 1)
	assert.Equal(t, http.StatusOK, s.tell(b, `{"error": "no luck", "permanent": true}`))
	s.sql(`UPDATE tasks SET status = 'failed' WHERE kind = 'taken back'`)
	assert.Equal(t, http.StatusGone, s.tell(takenBack, `{}`))
	testenv.Eventually(t, "the row has failed", func() bool { return s.Count(t, `SELECT count(*) FROM tasks WHERE status = 'failed'`) == 2 })

	db, err := store.Open(t.Context(), s.env["CANARYQ_DATABASE_URL"])
	require.NoError(t, err)
	defer db.Close()
	settings, err := queues.Read(t.Context(), db, s.queue)
	require.NoError(t, err)
	awaiting, err := queues.Table(db, settings).Callbacks().Awaiting(t.Context())
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(awaiting, func(run health.Run) bool { return run.Kind == "last" && run.Took > 0 }), awaiting)
}

func TestCallbacksThatNeverComeAreAnIncidentUntilOneDoes(t *testing.T) {
	s := newLaterSite(t)
	s.sql(`SELECT canaryq.enqueue('mail', queue => '{queue}', timeout => '2s', max_attempts => 1) FROM generate_series(1, 8)`)
	s.startWorker("CANARYQ_CONCURRENCY", "8")
	require.Contains(t, s.awaitFiring(queue.Failing).Summary, "callback")
	s.callbacks.Clear()
	s.enqueue("mail", 1)
	assert.Equal(t, http.StatusOK, s.tell(s.callback("mail", 1), `{}`))
	s.awaitResolved()
	testenv.Eventually(t, "the success is counted", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.receipts`) == 0 })
}

func TestQuickFailuresBesideSlowCallbacksRaiseNoAlarm(t *testing.T) {
	s := newLaterSite(t)
	s.enqueue("mixed", 70)
	s.startWorker("CANARYQ_CONCURRENCY", "10", "CANARYQ_STALL_AFTER", "8s")
	s.awaitJobs(7, "state = 'dead'")
	assert.True(t, s.awaitProofAfter(time.Now().Add(10*time.Second)).Healthy())
	assert.Empty(t, s.received())
}
