package e2e

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// adoptTasks makes the site's queue work a table whose ids the application chooses.
func (s *site) adoptTasks() {
	s.t.Helper()
	s.sql(`CREATE TABLE tasks (id int PRIMARY KEY, payload jsonb NOT NULL DEFAULT '{}',
			status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed')));
		GRANT SELECT, UPDATE ON tasks TO {worker}`)
	s.cliAsAdmin("adopt", "tasks", "--worker-role", s.role, "--apply")
}

func (s *site) awaitTasks(n int, where string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the tasks have "+where, func() bool { return s.Count(s.t, `SELECT count(*) FROM tasks WHERE `+where) == n })
}

// Each of these begins a new life of the row with id 1.
var newLives = []string{
	`INSERT INTO tasks (id) VALUES (1)`,
	`UPDATE tasks SET status = 'pending'`,
	`DELETE FROM tasks; INSERT INTO tasks (id) VALUES (1)`,
}

func TestEachLifeOfARowStartsAWorkflowOfItsOwn(t *testing.T) {
	s := newSite(t)
	s.adoptTasks()
	var ran atomic.Int32
	count := func(context.Context) error { ran.Add(1); return nil }
	runWorkflow(s, s.queue+"-app", "Count", func(ctx workflow.Context, _ jobs.Job) (bool, error) {
		return true, workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute}), count).Get(ctx, nil)
	})

	s.startWorker("CANARYQ_HANDLER_URL", "", "CANARYQ_HANDLER_WORKFLOW", "Count", "CANARYQ_HANDLER_TASK_QUEUE", s.queue+"-app")
	for _, life := range newLives {
		before := ran.Load()
		s.sql(life)
		s.awaitTasks(1, "status = 'done'")
		assert.Greater(t, ran.Load(), before, life)
	}
}

func TestRetriesShareAWebhookIDAndLivesDoNot(t *testing.T) {
	s := newSite(t)
	s.adoptTasks()
	var mu sync.Mutex
	requests := map[string]int{}
	s.env["CANARYQ_HANDLER_URL"] = s.serve(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		requests[r.Header.Get("webhook-id")]++
		if decode[jobs.Job](t, r.Body).Attempt == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	s.startWorker("CANARYQ_HANDLER_SECRET", "whsec_"+base64.StdEncoding.EncodeToString(make([]byte, 32)))
	for _, life := range newLives {
		s.sql(life)
		s.awaitTasks(1, "status = 'done'")
	}
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, []int{2, 2, 2}, slices.Collect(maps.Values(requests)))
}
