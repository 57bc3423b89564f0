package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/queue"
)

var (
	// ErrNotRunning is returned for an order to a queue that is stopped.
	ErrNotRunning = refusal.Conflict.Errorf("the queue is not running: run `canaryq start` or a worker")
	// ErrNoIncident is returned by [Queue.Ack] when there is nothing to acknowledge.
	ErrNoIncident = refusal.Conflict.Errorf("the queue has no open incident")
	// ErrIncidentEnded is returned by [Queue.AckIncident] for an incident that is not the open one.
	ErrIncidentEnded = refusal.Conflict.Errorf("nothing was acknowledged, since that incident has ended or never was")
	// ErrNotMoved is returned by [Queue.Accept] when there is nothing to accept.
	ErrNotMoved = errors.New("no worker reports a changed database or table: move first, then accept")
)

const (
	// orderWait is how long a call waits for its order to take effect. The order stands after that too.
	orderWait = 10 * time.Second
	// A busy server can take longer over a call than the SDK's 10 s.
	callLimit = 30 * time.Second
)

// A Queue controls one queue. It is safe for concurrent use.
type Queue struct {
	temporal client.Client
	name     string
}

// New returns the controls of the named queue.
func New(temporal client.Client, name string) *Queue { return &Queue{temporal: temporal, name: name} }

// Start starts the queue's workflow. If that is running, it only wakes it.
func (q *Queue) Start(ctx context.Context) error { return q.startWith(ctx, queue.ActionStart) }

// Join is [Queue.Start] as a worker does it.
func (q *Queue) Join(ctx context.Context) error { return q.startWith(ctx, queue.ActionJoin) }

func (q *Queue) startWith(ctx context.Context, action queue.Action) error {
	id := queue.OrchestratorID(q.name)
	options := client.StartWorkflowOptions{ID: id, TaskQueue: queue.ControlTaskQueue(q.name), StaticSummary: "Queue `" + q.name + "`"}
	_, err := q.temporal.SignalWithStartWorkflow(ctx, id, queue.SignalControl, queue.Control{Action: action},
		options, queue.OrchestratorWorkflow, queue.Start{Queue: q.name})
	if err != nil {
		return fmt.Errorf("%s queue %s: %w", action, q.name, err)
	}
	return nil
}

// Wake makes the queue look for jobs now, and does not wait for it.
func (q *Queue) Wake(ctx context.Context) error {
	return q.Signal(ctx, queue.Control{Action: queue.ActionWake})
}

// Pause stops claims, while the queue is still checked. Running jobs finish. Like
// Resume, Stop, Ack and Accept, it returns the status once the order has taken
// effect. With no live worker that status is [NoWorker], and the order waits for one.
func (q *Queue) Pause(ctx context.Context) (Status, error) {
	return q.PauseAs(ctx, "")
}

// PauseAs is [Queue.Pause] with the name that `canaryq why` and alerts then give.
func (q *Queue) PauseAs(ctx context.Context, by string) (Status, error) {
	return q.order(ctx, queue.Control{Action: queue.ActionPause, By: by})
}

// Resume ends a pause.
func (q *Queue) Resume(ctx context.Context) (Status, error) {
	return q.order(ctx, queue.Control{Action: queue.ActionResume})
}

// Stop ends the workflow and resolves any open incident. Running jobs finish.
// Stopping twice is harmless.
func (q *Queue) Stop(ctx context.Context) (Status, error) {
	run, err := q.Run(ctx)
	// A termination is an incident, until a new run has recorded that the stop is meant.
	if err == nil && (run.Running() || run.Verdict.Cause == queue.Terminated) {
		err = q.startWith(ctx, queue.ActionStop)
	}
	if err != nil {
		return Status{}, err
	}
	return q.SettledStatus(ctx, orderWait)
}

// Ack records who is dealing with the open incident, and stops further tiers.
func (q *Queue) Ack(ctx context.Context, by string) (Status, error) {
	return q.AckIncident(ctx, "", by)
}

// AckIncident is [Queue.Ack] for the incident with a key. If that has ended, it acknowledges no other.
func (q *Queue) AckIncident(ctx context.Context, key, by string) (Status, error) {
	status, err := q.Status(ctx)
	switch {
	case err != nil || status.Incident == nil:
		return status, cmp.Or(err, ErrNoIncident)
	case key != "" && key != status.Incident.Key:
		return status, fmt.Errorf("%w; the open one is %s", ErrIncidentEnded, status.Incident.Key)
	case status.State == Stopped: // A terminated workflow has left it open.
		id := queue.IncidentID(q.name, status.Incident.Key)
		return status, q.temporal.SignalWorkflow(ctx, id, "", queue.SignalIncident, queue.IncidentControl{AckedBy: cmp.Or(by, "someone")})
	}
	return q.order(ctx, queue.Control{Action: queue.ActionAck, By: by, Incident: status.Incident.Key})
}

// Accept says that the database or table which a worker now finds is the right one.
func (q *Queue) Accept(ctx context.Context) (Status, error) {
	if status, err := q.Status(ctx); err != nil || !status.Moved() && status.State != NoWorker {
		return status, cmp.Or(err, ErrNotMoved)
	}
	return q.order(ctx, queue.Control{Action: queue.ActionAccept})
}

func (q *Queue) order(ctx context.Context, control queue.Control) (Status, error) {
	if err := q.Signal(ctx, control); err != nil {
		return Status{}, err
	}
	return q.SettledStatus(ctx, orderWait)
}

// Signal gives an order, and does not wait for it to take effect.
func (q *Queue) Signal(ctx context.Context, control queue.Control) error {
	err := q.temporal.SignalWorkflow(ctx, queue.OrchestratorID(q.name), "", queue.SignalControl, control)
	if isNotFound(err) {
		err = ErrNotRunning
	}
	if err != nil {
		return fmt.Errorf("%s queue %s: %w", control.Action, q.name, err)
	}
	return nil
}

func isNotFound(err error) bool { return errors.As(err, new(*serviceerror.NotFound)) }
