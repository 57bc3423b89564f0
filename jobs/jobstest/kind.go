package jobstest

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/canaryq/canaryq/jobs"
)

// RunKind is [Run] for a job of this kind.
func RunKind[T any](ctx context.Context, kind jobs.Kind[T], handle jobs.Func[T], args T, middleware ...jobs.Middleware) Result {
	return runPayload(ctx, string(kind), jobs.Typed(handle), args, middleware)
}

// Handle adds a kind's handler to those that [Drain] gets.
func Handle[T any](handlers Handlers, kind jobs.Kind[T], handle jobs.Func[T]) {
	handlers[string(kind)] = jobs.Typed(handle)
}

// Payloads returns those of the jobs that are [Enqueued] with this kind.
func Payloads[T any](t testing.TB, db jobs.DB, kind jobs.Kind[T]) []T {
	t.Helper()
	found := Enqueued(t, db, jobs.Request{Kind: string(kind)})
	payloads := make([]T, len(found))
	for i, job := range found {
		if err := json.Unmarshal(job.Payload, &payloads[i]); err != nil {
			t.Fatalf("the payload of job %s does not fit %T: %v", job.ID, payloads[i], err)
		}
	}
	return payloads
}
