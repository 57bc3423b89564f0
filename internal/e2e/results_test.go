package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

// The site searches logs, alerts and histories for the private text at the end.
func TestResultsGoFromEachKindOfHandlerToDependantsAndToTheCommand(t *testing.T) {
	s := newSite(t)
	producer := s.Role(t, "producer")
	require.NoError(t, worker.Migrate(t.Context(), s.AdminURL, worker.Roles{Producers: []string{producer}}))
	runWorkflow(s, s.queue+"-steps", "Step", func(_ workflow.Context, job jobs.Job) ([]string, error) { return []string{job.Kind}, nil })
	runWorkflow(s, s.queue+"-binary", "Binary", func(workflow.Context, jobs.Job) ([]byte, error) { return []byte("42"), nil })

	settings := s.config()
	settings.HandlerCommand = `cat`
	w := worker.New(settings)
	w.HandleWorkflow("workflow", "Step", s.queue+"-steps")
	w.HandleWorkflow("binary", "Binary", s.queue+"-binary")
	w.Handle("go", jobs.Returning(func(ctx context.Context, job jobs.Job, n int) (string, error) {
		return testenv.Private, jobs.SaveCheckpoint(ctx, testenv.Private)
	}))
	s.run(w)

	env := s.with("CANARYQ_DATABASE_URL", s.URL(producer))
	after := s.cliIn(env, "enqueue", "go", "1") + "," + s.cliIn(env, "enqueue", "workflow") + ", " + s.cliIn(env, "enqueue", "binary")
	assert.JSONEq(t, `{"id": "4", "queue": "`+s.queue+`", "kind": "echo", "attempt": 1, "payload": {}, "group": "acme",
		"after": [{"id": "1", "result": "`+testenv.Private+`"}, {"id": "2", "result": ["workflow"]}, {"id": "3"}], "steps": {}, "idempotency_key": "KEY"}`,
		jobsKey.ReplaceAllString(s.cliIn(env, "enqueue", "echo", "--group", "acme", "--after", after, "--wait"), "KEY"))

	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{1, "job 5 is dead", []string{"go", `"no number"`, "--wait"}},
		{1, "Its dependency, job 5, is dead", []string{"echo", "--after", "5", "--wait"}},
		{1, "It expired at", []string{"echo", "--expires-at", "2020-01-01T00:00:00Z", "--wait", "--json"}},
		{2, "unknown job, 99", []string{"echo", "--after", "99"}},
		{2, "--after is empty", []string{"echo", "--after", ""}},
	} {
		result := testenv.Run(t, env, append([]string{"enqueue"}, c.args...)...)
		assert.Equal(t, c.code, result.Code, c.says)
		assert.Contains(t, result.Stderr, c.says)
	}
}
