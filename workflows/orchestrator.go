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

// The Orchestrator rolls over at its first quiet moment past this many events,
// and by force at twice as many.
const historyLimit = 2000

// OrchestratorInput starts a queue.
type OrchestratorInput struct {
	Queue string `json:"queue"`
	// Carried is what the run before this one knew. It is empty at first.
	Carried carried `json:"carried,omitzero"`
}

// carried is what one run passes to the next. Running workflows hold it, so its JSON is a stored format.
type carried struct {
	Verdicts verdicts       `json:"sight,omitzero"`
	Identity queue.Identity `json:"identity,omitzero"`
	Policy   alert.Policy   `json:"policy,omitzero"`
	Incident *openIncident  `json:"incident,omitempty"`
	// Superseded lists incidents of an earlier Orchestrator that the open one makes needless.
	Superseded []string `json:"strays,omitempty"`
	Resolved   string   `json:"resolved,omitempty"` // The last incident, whose late reports mean nothing.
	Pause      *bool    `json:"pause,omitempty"`    // Asked for, and not yet in PostgreSQL.
	PausedBy   string   `json:"paused_by,omitempty"`
	Stopping   bool     `json:"stopping,omitempty"`
	// Started means that PostgreSQL no longer holds the stop of an earlier run.
	Started bool `json:"started,omitempty"`
}

// Orchestrator works a queue until it is stopped. No activity's failure ends it.
func Orchestrator(ctx workflow.Context, in OrchestratorInput) error {
	info := workflow.GetInfo(ctx)
	if info.WorkflowExecution.ID != queue.OrchestratorID(in.Queue) || info.TaskQueueName != queue.ControlTaskQueue(in.Queue) {
		return temporal.NewNonRetryableApplicationError(fmt.Sprintf(
			`start queue NAME with id %s, task queue %s and input {"queue": "NAME"}`,
			queue.OrchestratorID("NAME"), queue.ControlTaskQueue("NAME")), "WrongStart", nil)
	}
	o := &orchestrator{carried: in.Carried, queue: in.Queue, settling: true}
	o.v1 = workflow.GetVersion(ctx, "head-start", workflow.DefaultVersion, 1) == workflow.DefaultVersion
	if err := workflow.SetQueryHandler(ctx, queue.QueryStatus, func() (queue.Status, error) { return o.status(), nil }); err != nil {
		return err
	}
	// A cancelled run still has to stop the claims.
	detached, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(detached, func(waiter workflow.Context) {
		ctx.Done().Receive(waiter, nil)
		o.cancelled, o.Stopping, o.woken = !o.v1, true, true
	})
	workflow.Go(detached, o.listen)
	if o.v1 {
		return o.runV1(detached)
	}
	return o.run(detached)
}

type orchestrator struct {
	carried
	queue string
	v1    bool // The first release began this run.

	lanes []workflow.Future
	// proposed is the incident as the last worker in trouble named it. That worker may have alerted under its key already.
	proposed *alert.Incident
	// newcomer has reported trouble during an incident. It is checked next, as it may bring other alert settings.
	newcomer string
	left     []string // Workers that are stopping, and may still answer a check.

	checkedAt time.Time
	woken     bool // A signal wants the loop to turn now.
	settling  bool // The status is out of date until the next check.
	rollOver  bool
	cancelled bool
	memo      queue.StatusMemo
}

func (o *orchestrator) run(ctx workflow.Context) error {
	o.show(ctx)
	for !o.Stopping && !o.shouldRollOver(ctx) {
		found := o.fetchJobs(ctx)
		o.processJobs(ctx, found) // Opens a lane; does not wait for it.

		if found.Empty() || o.checkIsDue(ctx) {
			o.settling, o.woken = true, false
			o.recordOrders(ctx)
			o.respond(ctx, o.canaryCheck(ctx), refreshIncidentEvery)
		}
		o.show(ctx)
	}
	if o.Stopping {
		o.stop(ctx)
	}
	return o.endRun(ctx)
}

// respond opens, updates or resolves the incident, as the verdict calls for.
func (o *orchestrator) respond(ctx workflow.Context, verdict queue.Verdict, refreshEvery time.Duration) {
	if o.Incident != nil && o.Incident.Ended {
		o.closeIncident()
	}
	if verdict.Alarming() {
		o.raiseIncident(ctx, verdict)
	} else if o.Incident != nil && o.Verdicts.healthyLongEnough() {
		o.resolveIncident(ctx, alert.Resolution(o.Incident.Verdict, verdict))
	}
	o.updateIncident(ctx, refreshEvery)
}

func (o *orchestrator) endRun(ctx workflow.Context) error {
	// The next run cannot see unread signals, so nothing below may block.
	o.readSignals(ctx)
	drain(ctx, SignalJobs, func(activities.FetchJobsResult) {}) // The worker asks the next run.
	switch {
	case o.cancelled:
		o.showStopped(ctx, queue.Terminated)
		return temporal.NewCanceledError()
	case o.Stopping && o.Incident == nil:
		o.showStopped(ctx, queue.StopAsked)
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, Orchestrator, OrchestratorInput{Queue: o.queue, Carried: o.carried})
}

func (o *orchestrator) shouldRollOver(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	length := info.GetCurrentHistoryLength()
	return o.rollOver || info.GetContinueAsNewSuggested() || length >= 2*historyLimit || length >= historyLimit && o.openLanes() == 0
}
