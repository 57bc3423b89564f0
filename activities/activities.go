// Package activities holds what the workflows do to the world: FetchJobs, ProcessJob,
// CanaryCheck and Alert. What they take and return enters Temporal's history, so it
// is ids, kinds, counts and causes, and never a payload, a result or an error's text.
package activities

import (
	"context"
	"strings"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// A Queue is one worker's part in one queue, as the steps need it.
type Queue struct {
	Engine *engine.Engine
	Keeper *alert.Keeper
	// Check makes a full check, and records what it finds.
	Check func(context.Context, CanaryCheckInput) Report
	// OwnDatabase returns the database, or an error if it is down or not known to be the queue's.
	OwnDatabase func() (*store.DB, error)
}

// Activities serves all the queues of one worker.
type Activities struct {
	Queues map[string]Queue // By name.
}

// queue returns the queue whose workflow asked for the step.
func (a *Activities) queue(ctx context.Context) (string, Queue) {
	id := activity.GetInfo(ctx).WorkflowExecution.ID
	name, _, _ := strings.Cut(strings.TrimPrefix(id, queue.OrchestratorID("")), "/")
	return name, a.Queues[name]
}

// failure fails an activity for a reason that the worker reports by itself, so the SDK does
// not log it. It wraps no error, since history would keep the text of each.
func failure(message, errorType string, details ...any) error {
	options := temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign, Details: details}
	return temporal.NewApplicationErrorWithOptions(message, errorType, options)
}
