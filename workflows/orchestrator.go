package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// OrchestratorInput starts a queue.
type OrchestratorInput struct {
	Queue string `json:"queue"`
	// Carried is what the run before this one knew. It is empty at first.
	Carried carried `json:"carried,omitzero"`
}

// carried is what one run passes to the next. All that must outlast the workflow is in PostgreSQL.
type carried struct {
	Fetch activities.FetchJobsInput `json:"fetch"`
	Jobs  []activities.Job          `json:"jobs,omitempty"` // Those whose ProcessJob has not ended.

	Latest   queue.Verdict   `json:"latest,omitzero"`    // From the last CanaryCheck.
	Troubled []queue.Verdict `json:"troubled,omitempty"` // One for each worker in trouble.
	Identity queue.Identity  `json:"identity,omitzero"`

	Record alert.Record      `json:"record"`
	Heard  map[string]string `json:"heard,omitempty"` // What each Incident workflow has last heard, by key.

	Orders   []activities.Order `json:"orders,omitempty"` // Not yet in PostgreSQL.
	Stopping bool               `json:"stopping,omitempty"`
}

type orchestrator struct {
	carried
	queue string

	// underWay has the steps that the loop does not wait for. A goroutine for each
	// would stay behind in the cache of every worker that the run has left.
	underWay workflow.Selector

	fetch     workflow.Future // The FetchJobs that is under way, or nil.
	checkedAt time.Time
	checkNow  bool
	resting   bool // It waits in fetchJobs.
	rollOver  bool
	cancelled bool
	memo      queue.StatusMemo
}

// Loop is what a worker lends to its queue's workflow.
type Loop struct {
	// Freshen completes the status. It need not be deterministic, as a query is never replayed.
	Freshen func(queue.Status) queue.Status
}

// Orchestrator works a queue until it is stopped. No activity's failure ends it.
func (l Loop) Orchestrator(ctx workflow.Context, in OrchestratorInput) error {
	info := workflow.GetInfo(ctx)
	if info.WorkflowExecution.ID != queue.OrchestratorID(in.Queue) || info.TaskQueueName != queue.ControlTaskQueue(in.Queue) {
		return temporal.NewNonRetryableApplicationError(fmt.Sprintf(
			`start queue NAME with id %s, task queue %s and input {"queue": "NAME"}`,
			queue.OrchestratorID("NAME"), queue.ControlTaskQueue("NAME")), "WrongStart", nil)
	}
	o := &orchestrator{carried: in.Carried, queue: in.Queue, underWay: workflow.NewSelector(ctx), checkNow: true}
	o.Record.Queue = in.Queue
	status := func() (queue.Status, error) { return l.Freshen(o.status()), nil }
	if err := workflow.SetQueryHandler(ctx, queue.QueryStatus, status); err != nil {
		return err
	}
	// A cancelled run still has to stop the claims.
	detached, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(detached, func(waiter workflow.Context) {
		ctx.Done().Receive(waiter, nil)
		o.cancelled = true
		o.Stopping = true
	})
	o.readSignals(detached)
	workflow.Go(detached, o.listen)
	o.rejoinJobs(detached)
	return o.run(detached)
}

func (o *orchestrator) run(ctx workflow.Context) error {
	o.show(ctx)
	for !o.stopsNow() && !shouldRollOver(ctx, o.fetch == nil && len(o.Jobs) == 0) && !o.rollOver {
		batch := o.fetchJobs(ctx)
		o.readSignals(ctx)             // They may have come with the batch.
		o.processJobs(ctx, batch.Jobs) // Starts one ProcessJob for each, and waits for none.

		if !o.stopsNow() && (batch.Empty() || o.checkIsDue(ctx)) {
			o.checkNow = false
			o.recordOrders(ctx)
			o.canaryCheck(ctx)
			o.followIncidents(ctx) // Starts an Incident in trouble, and resolves it on proof of health.
		}
		o.show(ctx)
	}
	if o.stopsNow() {
		o.stop(ctx)
	}
	return o.endRun(ctx)
}

func (o *orchestrator) endRun(ctx workflow.Context) error {
	// The next run cannot see unread signals, so nothing below may block.
	o.readSignals(ctx)
	switch {
	case o.cancelled:
		o.showStopped(ctx, queue.Terminated)
		return temporal.NewCanceledError()
	case o.stopsNow() && o.Record.Open() == nil:
		o.showStopped(ctx, queue.StopAsked)
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, queue.OrchestratorWorkflow, OrchestratorInput{Queue: o.queue, Carried: o.carried})
}
