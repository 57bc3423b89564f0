package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// The harness's durable runs, in Go and through callbacks. Each notes the work of its steps, with the ticket of its attempt.
const (
	goAgent, httpAgent = "agent", "http-agent"
	// A burst of four runs is more than the budget holds.
	chaosBudget, agentUnits = 30, 10

	runLedgerSQL = `
		CREATE TABLE step_work (queue text, job text, step text, ticket text, in_step_tx boolean);
		GRANT INSERT ON step_work TO {worker}`
	noteWorkSQL = `INSERT INTO step_work VALUES ($1, $2, $3, $4, $5)`
)

// agents enqueues a run of each form on each table, and signals them: some before they have begun, and some as they wait.
func (l *load) agents(ctx context.Context, _ int, random *rand.Rand) {
	for _, kind := range []string{goAgent, httpAgent} {
		l.add(ctx, jobs.Request{Kind: kind})
		l.insert(ctx, []string{kind}, nil, privatePayload)
	}
	time.Sleep(time.Duration(random.IntN(800)) * time.Millisecond)
	_ = l.signalAgents(ctx) // What fails now is sent with the next burst.
}

// signalAgents sends each run its one signal, in a transaction with the note that it was sent.
func (l *load) signalAgents(ctx context.Context) error {
	_, err := l.Admin.Exec(ctx, `WITH noted AS (
			INSERT INTO step_work SELECT queue, job, 'signalled' FROM every_job e WHERE kind = ANY ($1)
				AND NOT EXISTS (SELECT FROM step_work w WHERE (w.queue, w.job, w.step) = (e.queue, e.job::text, 'signalled'))
			RETURNING queue, job)
		SELECT CASE WHEN queue = $2 THEN canaryq.signal(job::bigint, 'go', to_jsonb(job)) ELSE canaryq.signal_row(queue, job, 'go', to_jsonb(job)) END
		FROM noted`, []string{goAgent, httpAgent}, l.queue)
	return err
}

func runGoAgent(ctx context.Context, pool *pgxpool.Pool, childQueue string, job jobs.Job) error {
	ticket := path.Base(jobctx.CallbackURL(ctx))
	_, err := jobs.Do(ctx, "plan", func(ctx context.Context) (string, error) {
		_, err := pool.Exec(ctx, noteWorkSQL, job.Queue, job.ID, "plan", ticket, false)
		time.Sleep(100 * time.Millisecond)
		jobs.Logger(ctx).Info(testenv.Private)
		return testenv.Private, errors.Join(err, jobs.Stream(ctx, testenv.Private))
	})
	if err != nil {
		return err
	}
	if _, err := jobs.Take(ctx, "take", "chaos", agentUnits); err != nil {
		return err
	}
	if signalled, err := jobs.AwaitSignal[string](ctx, "go", 0); err != nil || signalled != job.ID {
		return errors.Join(err, errors.New("no signal of its own"))
	}
	if _, err := jobs.Spawn(ctx, "child", jobs.Request{Queue: childQueue, Kind: "bulk", Payload: job.Queue + "/" + job.ID}); err != nil {
		return err
	}
	_, err = jobs.Do(ctx, "book", func(ctx context.Context) (bool, error) {
		return true, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, noteWorkSQL, job.Queue, job.ID, "book", ticket, true); err != nil {
				return err
			}
			return jobs.SaveStepIn(ctx, tx, true)
		})
	})
	return err
}

// runHTTPAgent reports whether the run has come to its end.
func (h *handlers) runHTTPAgent(ctx context.Context, job jobs.Job, steps map[string]json.RawMessage, callback string) bool {
	for _, step := range []struct{ name, body string }{
		{"plan", `{"step": {"name": "plan", "output": "` + testenv.Private + `"}}`},
		{"take", `{"take": {"name": "take", "budget": "chaos", "units": 10}}`},
		{"nap", `{"sleep": {"name": "nap", "seconds": 0.2}}`},
		{"go", `{"wait": {"name": "go", "signal": "go"}}`},
	} {
		if steps[step.name] != nil {
			continue
		}
		for step.name == "plan" {
			_, err := h.at.Admin.Exec(ctx, noteWorkSQL, job.Queue, job.ID, step.name, path.Base(callback), false)
			if err == nil || !wait.Sleep(ctx, 100*time.Millisecond) {
				break
			}
		}
		if !h.goesOn(ctx, callback, step.body) {
			return false
		}
	}
	return true
}

// goesOn posts a call until it is answered, and reports whether the attempt still has its job.
func (h *handlers) goesOn(ctx context.Context, callback, body string) bool {
	for pause := time.Duration(0); wait.Sleep(ctx, pause); pause = 300 * time.Millisecond {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, callback, bytes.NewReader([]byte(body)))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			continue
		}
		answer, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err == nil && response.StatusCode < http.StatusInternalServerError {
			assert.Contains(h.at.t, []int{http.StatusOK, http.StatusGone}, response.StatusCode, string(answer))
			return response.StatusCode == http.StatusOK && !bytes.Contains(answer, []byte(`"suspended"`))
		}
	}
	return false
}

// checkRuns holds that no saved step ran again, that each signal arrived, and that the budget was reached and never passed.
func (c *chaos) checkRuns(leases []lease) {
	const steps = `canaryq.steps JOIN canaryq.runs ON id = run`
	var queue, job, step, ticket string
	var saved time.Time
	rows, _ := c.Admin.Query(c.t.Context(), `SELECT w.queue, job, step, ticket, saved_at
		FROM `+steps+` JOIN step_work w ON (w.queue, job, step) = (runs.queue COLLATE "default", job_id COLLATE "default", name COLLATE "default")`)
	worked, err := pgx.ForEachRow(rows, []any{&queue, &job, &step, &ticket, &saved}, func() error {
		i := slices.IndexFunc(leases, func(l lease) bool { return l.ID == job && l.Queue == queue && l.signed(ticket) })
		if assert.GreaterOrEqual(c.t, i, 0, "step %s of job %s ran under no lease", step, job) {
			assert.False(c.t, leases[i].Began.After(saved), "step %s was saved at %s, and ran again: %s", step, stamp(saved), leases[i])
		}
		return nil
	})
	require.NoError(c.t, err)

	const agents = `every_job e WHERE kind IN ('` + goAgent + `', '` + httpAgent + `')`
	const ofJob = `(SELECT count(*) FROM step_work w WHERE (w.queue, w.job) = (e.queue, e.job::text) AND `
	c.none("a run is done without its signal", agents+` AND NOT EXISTS (SELECT FROM `+steps+`
		WHERE runs.queue = e.queue COLLATE "C" AND job_id = e.job::text COLLATE "C" AND name = 'go' AND output::jsonb ->> 'payload' = e.job::text)`)
	c.none("a step's own transaction did not commit exactly once", agents+` AND kind = '`+goAgent+`' AND `+ofJob+`in_step_tx) <> 1`)
	c.none("a child was not enqueued exactly once", agents+` AND kind = '`+goAgent+`'
		AND (SELECT count(*) FROM canaryq.jobs WHERE kind = 'bulk' AND payload = to_jsonb(e.queue || '/' || e.job)) <> 1`)

	// A grant's time is its step's "until".
	c.none("the budget gave more than it had", `(
		SELECT until, taken - min(taken - units - $1 * second) OVER (ORDER BY until) - $1 * second AS needed FROM (
			SELECT until, units, extract(epoch FROM until) AS second, sum(units) OVER (ORDER BY until) AS taken
			FROM canaryq.steps WHERE waits_for = 'budget') grants) spans WHERE needed > $1 + 0.01`, chaosBudget)
	c.t.Logf("%d runs did the work of %d steps, were suspended %d times, and waited for the budget %d times",
		c.some(agents), worked.RowsAffected(), c.some(`canaryq.events WHERE kind = 'delivery' AND body::jsonb ->> 'ended' = 'suspended'`),
		c.some(`canaryq.steps WHERE waits_for = 'budget' AND until > started_at + '50 ms'`))
}
