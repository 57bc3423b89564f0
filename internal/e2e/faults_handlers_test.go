package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

var httpKinds = []string{"brief", "long", "later", "tick", "capped", "step", "paced", "keyed", "expiring", httpAgent}

// The payloads that change what the HTTP handler does. A kind that always failed would rightly raise an alert.
const (
	failsForGood = `"bad"`
	failsOnce    = `"flaky"`
)

// privatePayload, like each reply of the HTTP handler, has text that no history, log or alert may show.
const privatePayload = `{"card": "` + testenv.Private + `"}`

// A reply is a job's result or its error. The ticket, from the callback's URL, is
// signed with the attempt's lease, and so ties the reply to that attempt.
type reply struct {
	ID     string `json:"id"`
	Ticket string `json:"ticket,omitempty"`
	Card   string `json:"card,omitempty"`
}

// handlers are the fault harness's, one of each form. Each writes a line in the
// journal for every run that is meant to end its job.
type handlers struct {
	at            *site
	url, journal  string
	down          atomic.Bool
	frozen        [chaosWorkers]atomic.Bool
	later         sync.WaitGroup
	stopWorkflows func()
}

func newHandlers(s *site) *handlers {
	h := &handlers{at: s, journal: filepath.Join(s.t.TempDir(), "journal")}
	s.t.Cleanup(h.later.Wait)
	h.url = s.serve(h.serveHTTP)
	h.startWorkflows()
	return h
}

func (h *handlers) startWorkflows() {
	h.stopWorkflows = runWorkflow(h.at, h.at.queue+"-app", "Reply", func(_ workflow.Context, job jobs.Job) (reply, error) {
		return reply{ID: job.ID}, nil
	})
}

// settings are those of every worker.
func (h *handlers) settings() string {
	return h.at.expand(`
		[queues.{queue}.kinds.command]
		handler_command = 'job=$(cat) && echo "$job" >>` + h.journal + ` && sleep 0.3 && echo "$job"'
		concurrency = 2
		[queues.{queue}.kinds.workflow]
		handler_workflow = "Reply"
		handler_task_queue = "{queue}-app"
	`)
}

func noteRun(journal string, job jobs.Job) error {
	file, err := os.OpenFile(journal, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewEncoder(file).Encode(job)
}

type jobKey struct{ queue, id string }

// runs counts each job's lines in the journal.
func (h *handlers) runs() map[jobKey]int {
	journal, err := os.ReadFile(h.journal)
	require.NoError(h.at.t, err)
	runs := map[jobKey]int{}
	for line := range bytes.Lines(journal) {
		if len(bytes.TrimSpace(line)) > 0 { // A command's worker may die before it has written the job.
			job := decode[jobs.Job](h.at.t, bytes.NewReader(line))
			runs[jobKey{job.Queue, job.ID}]++
		}
	}
	return runs
}

func (h *handlers) serveHTTP(w http.ResponseWriter, r *http.Request) {
	var job struct {
		jobs.Job
		Callback string
		Saved    map[string]json.RawMessage `json:"steps"`
	}
	if json.NewDecoder(r.Body).Decode(&job) != nil {
		return // Its worker was killed in mid-request.
	}
	if h.down.Load() {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	for _, parent := range job.After {
		if job.Kind != "keyed" { // Such a job waits for its predecessor, however that ends.
			assert.Equal(h.at.t, parent.ID, decode[reply](h.at.t, bytes.NewReader(parent.Result)).ID,
				"what job %s got from its parent", job.ID)
		}
	}
	answer := reply{ID: job.ID, Ticket: path.Base(job.Callback), Card: testenv.Private}
	if string(job.Payload) == failsOnce && job.Attempt == 1 {
		w.WriteHeader(http.StatusInternalServerError)
		_ = json.NewEncoder(w).Encode(answer)
		return
	}
	if job.Kind == httpAgent && !h.runHTTPAgent(r.Context(), job.Job, job.Saved, job.Callback) {
		return // Its attempt is over, so this is no success.
	}
	assert.NoError(h.at.t, noteRun(h.journal, job.Job))

	length := 50 * time.Millisecond
	if job.Kind == "long" {
		length = chaosLease + time.Second
	}
	// A frozen worker gets its replies as it thaws, when its jobs are another's.
	worker, _ := strconv.Atoi(r.URL.Query().Get("worker"))
	for wait.Sleep(r.Context(), length) && h.frozen[worker].Load() {
		length = 20 * time.Millisecond
	}
	switch {
	case job.Kind == "later":
		w.Header().Set("Canaryq-Finish", "later")
		h.later.Go(func() { h.callBack(job.Callback, answer) })
	case string(job.Payload) == failsForGood:
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// callBack does as the docs say: it tries until it is told that the outcome is stored, or that the attempt is over.
func (h *handlers) callBack(url string, answer reply) {
	body, _ := json.Marshal(map[string]reply{"result": answer})
	for ctx := h.at.t.Context(); wait.Sleep(ctx, 300*time.Millisecond); {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			continue
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if response.StatusCode < http.StatusInternalServerError {
			assert.Contains(h.at.t, []int{http.StatusOK, http.StatusGone}, response.StatusCode)
			return
		}
	}
}

// journalVariable, if it is set, makes the test's binary a worker with Go handlers.
const journalVariable = "FAULT_HARNESS_JOURNAL"

func runGoWorker(journal string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	settings, err := worker.ConfigFromEnv()
	if err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, settings.DatabaseURL)
	if err != nil {
		return err
	}
	w := worker.New(settings)
	w.Handle("bulk", func(_ context.Context, job jobs.Job) error { return noteRun(journal, job) })
	w.Handle("pages", func(ctx context.Context, job jobs.Job) error {
		var page int
		if job.Checkpoint != nil {
			if err := json.Unmarshal(job.Checkpoint, &page); err != nil {
				return jobs.Permanent(err)
			}
		}
		for ; page < 4; page++ {
			_ = jobs.ReportProgress(ctx, page)
			time.Sleep(100 * time.Millisecond)
			if err := jobs.SaveCheckpoint(ctx, page+1); err != nil {
				return err
			} else if page == 1 {
				return jobs.Snooze(0)
			}
		}
		if err := noteRun(journal, job); err != nil {
			return err
		}
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			resumedAt := fmt.Sprintf("[%s]", job.Checkpoint)
			if _, err := tx.Exec(ctx, `INSERT INTO books VALUES ($1::text::bigint, $2::text::jsonb)`, job.ID, resumedAt); err != nil {
				return err
			}
			return jobs.FinishIn(ctx, tx, reply{ID: job.ID, Ticket: path.Base(jobctx.CallbackURL(ctx))})
		})
	}, worker.WithRetry(jobs.Backoff(100*time.Millisecond, time.Second)))
	w.Handle(goAgent, func(ctx context.Context, job jobs.Job) error {
		if err := runGoAgent(ctx, pool, strings.TrimSuffix(job.Queue, "-tasks"), job); err != nil {
			return err
		}
		return errors.Join(noteRun(journal, job), jobs.SetResult(ctx, reply{ID: job.ID, Ticket: path.Base(jobctx.CallbackURL(ctx))}))
	}, worker.WithRetry(jobs.Backoff(100*time.Millisecond, time.Second)))
	return w.Run(ctx)
}

// becomeGoWorker returns unless this process was started to be one.
func becomeGoWorker() {
	if journal := os.Getenv(journalVariable); journal != "" {
		if err := runGoWorker(journal); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}
