package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

func TestAnEndpointGetsFullBatchesAndEachJobKeepsItsOwnStepsAndOutcome(t *testing.T) {
	s := newLaterSite(t)
	s.sql(`SELECT canaryq.enqueue('embed', to_jsonb(n), '{queue}', max_attempts => 1) FROM generate_series(1, 600) n`)
	var full, paid atomic.Int32
	s.startWorker("CANARYQ_BATCH_SIZE", "200", "CANARYQ_BATCH_WAIT", "1m", "CANARYQ_HANDLER_URL", s.serve(func(w http.ResponseWriter, r *http.Request) {
		batch := decode[struct {
			Jobs []struct {
				ID, Callback string
				Payload      int
				Steps        map[string]json.RawMessage
			}
		}](t, r.Body).Jobs
		if len(batch) == 200 {
			full.Add(1)
		}
		var outcomes []json.RawMessage
		for _, job := range batch {
			outcome := fmt.Sprintf(`"result": %d`, 2*job.Payload)
			switch {
			case job.Payload == 500:
				http.Error(w, "poison", http.StatusUnprocessableEntity)
				return
			case job.Payload == 499 && job.Steps["pay"] == nil:
				paid.Add(1)
				assert.Equal(t, http.StatusOK, s.tell(job.Callback, `{"step": {"name": "pay", "output": 1}}`))
			case job.Payload == 2:
				assert.Equal(t, http.StatusOK, s.tell(job.Callback, `{"sleep": {"name": "nap", "seconds": 3600}}`))
			case job.Payload == 3:
				outcome = `"error": "too long"`
			case job.Payload == 4:
				outcome = `"snooze": 3600`
			}
			outcomes = append(outcomes, fmt.Appendf(nil, `{"id": %s, %s}`, job.ID, outcome))
		}
		assert.NoError(t, json.NewEncoder(w).Encode(map[string][]json.RawMessage{"jobs": outcomes}))
	}))
	s.awaitJobs(596, `state = 'done' AND attempts = 1 AND result::text::int = 2 * payload::text::int`)
	s.awaitJobs(2, `state = 'dead' AND (id, errors -> 0 ->> 'error') IN ((3, 'too long'), (500, 'permanent failure: HTTP 422: poison'))`)
	assert.Equal(t, 2, s.jobs(`id IN (2, 4) AND state IN ('waiting', 'scheduled') AND attempts = 0`))
	assert.EqualValues(t, 3, full.Load())
	assert.EqualValues(t, 1, paid.Load())
}

func TestARowThatCrashesItsBatchsCommandFailsAlone(t *testing.T) {
	s := newSite(t)
	s.adoptTasks()
	s.sql(`INSERT INTO tasks (id, payload) SELECT n, CASE n WHEN 17 THEN '"poison"' ELSE '{}' END::jsonb FROM generate_series(1, 40) n`)
	process := s.startWorker("CANARYQ_BATCH_SIZE", "40", "CANARYQ_MAX_ATTEMPTS", "1",
		"CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_COMMAND", `if grep -q poison; then kill -9 $$; fi`)
	s.awaitTasks(39, `status = 'done'`)
	s.awaitTasks(1, `status = 'failed' AND id = 17`)
	assert.Contains(t, process.Output(), "a batch failed as a whole")
}

func TestJobsThatWaitForTheirBatchRaiseNoAlarm(t *testing.T) {
	s := newSite(t)
	settings := s.impatient()
	settings.Concurrency, settings.JobTimeout = 1, time.Second
	w := worker.New(settings)
	worker.HandleBatch(w, jobs.Kind[struct{ Card string }]("embed"), func(_ context.Context, batch []jobs.Item[struct{ Card string }]) error {
		for _, item := range batch {
			item.Err = jobs.SetResult(item.Context, len(batch))
		}
		return nil
	}, worker.WithBatch(3, time.Hour))
	s.run(w)
	s.awaitHealthy()
	for n := range 2 {
		s.enqueue("embed", 1)
		s.awaitJobs(n+1, `state = 'running'`)
	}
	s.assertStaysHealthy()
	s.enqueue("embed", 1)
	s.awaitJobs(3, `state = 'done' AND attempts = 1 AND result = '3'`)
}
