// Package activities holds what the workflows do to the world: FetchJobs,
// CanaryCheck, ProcessJob and Alert. What they return enters Temporal's
// history, so it is ids, counts and causes only.
package activities

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// A Queue is one worker's part in one queue, as the steps need it.
type Queue interface {
	// Check makes a full check, given the identity that the workflow remembers.
	Check(ctx context.Context, remembered queue.Identity) (queue.Verdict, *alert.Incident)
	// OwnDatabase returns the database, or an error if it is not known to be the queue's.
	OwnDatabase() (*store.DB, error)
	Lanes() *Lanes
}

// Activities serves all the queues of one worker.
type Activities struct {
	// Both are by the queue's name.
	Policies map[string]alert.Policy
	Queues   map[string]Queue
}

// queue returns the queue whose workflow asked for the step.
func (a *Activities) queue(ctx context.Context) (string, Queue) {
	name, _, _ := strings.Cut(strings.TrimPrefix(activity.GetInfo(ctx).WorkflowExecution.ID, queue.OrchestratorID("")), "/")
	return name, a.Queues[name]
}

// forHistory drops a database error's own text and causes, which history would keep.
func forHistory(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(store.Classify(err).Detail)
}

// untilWorkerStops returns a context that also ends when the worker stops polling.
func untilWorkerStops(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	stopping := activity.GetWorkerStopChannel(ctx)
	ctx, cancel := context.WithTimeout(ctx, limit)
	go func() {
		select {
		case <-stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
