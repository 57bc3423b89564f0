package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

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

type carried struct {
	Verdicts verdicts       `json:"sight,omitzero"`
	Identity queue.Identity `json:"identity,omitzero"`
	Policy   alert.Policy   `json:"policy,omitzero"`
	Incident *openIncident  `json:"incident,omitempty"`
	// Superseded are incidents of an earlier Orchestrator that the open one makes needless.
	Superseded []string  `json:"strays,omitempty"`
	Resolved   string    `json:"resolved,omitempty"` // The last incident, whose late reports mean nothing.
	Pause      *bool     `json:"pause,omitempty"`    // Asked for, and not yet in PostgreSQL.
	Stopping   bool      `json:"stopping,omitempty"`
	PingedAt   time.Time `json:"pinged_at,omitzero"`
}

// Orchestrator works a queue until it is stopped. No activity's failure ends it.
func Orchestrator(ctx workflow.Context, in OrchestratorInput) error {
	info := workflow.GetInfo(ctx)
	if info.WorkflowExecution.ID != queue.OrchestratorID(in.Queue) || info.TaskQueueName != queue.ControlTaskQueue(in.Queue) {
		return temporal.NewNonRetryableApplicationError(fmt.Sprintf(
			`start queue NAME with id %s, task queue %s and input {"queue": "NAME"}`,
			queue.OrchestratorID("NAME"), queue.ControlTaskQueue("NAME")), "WrongStart", nil)
	}
	o := &orchestrator{carried: in.Carried, queue: in.Queue, workers: 1, settling: true}
	if err := workflow.SetQueryHandler(ctx, queue.QueryStatus, func() (queue.Status, error) { return o.status(), nil }); err != nil {
		return err
	}
	// Cancelling is stopping, which still has an incident to close.
	detached, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(detached, func(waiter workflow.Context) {
		ctx.Done().Receive(waiter, nil)
		o.Stopping, o.woken = true, true
	})
	workflow.Go(detached, o.listen)
	return o.run(detached)
}

type orchestrator struct {
	carried
	queue string

	lanes   []lane
	workers int

	checkedAt time.Time
	woken     bool // A signal wants the loop to turn now.
	settling  bool // The next check's verdict is waited for.
	rollOver  bool
	memo      queue.StatusMemo
}

func (o *orchestrator) run(ctx workflow.Context) error {
	for !o.Stopping && !o.shouldRollOver(ctx) {
		o.recordPause(ctx)
		due := o.fetchJobs(ctx)
		o.processJobs(ctx, due) // Opens lanes; does not wait for them.

		if due.Empty() || o.checkIsDue(ctx) {
			if verdict := o.canaryCheck(ctx); verdict.Alarming() {
				o.raiseIncident(ctx, verdict)
			} else if o.Verdicts.provenLongEnough() {
				o.resolveIncident(ctx, "Sight is proven again.")
			}
			o.updateIncident(ctx)
		}
		o.show(ctx)
		o.awaitFreeLane(ctx)
	}

	o.closeLanes(ctx)
	if o.Stopping {
		o.recordPause(ctx)
		o.resolveIncident(ctx, queue.ResolutionStopped)
	}
	o.readSignals(ctx) // The next run cannot see unread ones, so nothing below may block.
	if o.Stopping && o.Incident == nil {
		o.showStopped(ctx)
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, Orchestrator, OrchestratorInput{Queue: o.queue, Carried: o.carried})
}

func (o *orchestrator) shouldRollOver(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	length := info.GetCurrentHistoryLength()
	return o.rollOver || info.GetContinueAsNewSuggested() || length >= 2*historyLimit || length >= historyLimit && o.openLanes() == 0
}

// await blocks until the condition holds. It cannot fail, as the Orchestrator's context is never cancelled.
func await(ctx workflow.Context, condition func() bool) { _ = workflow.Await(ctx, condition) }

// rest is await with a time limit.
func rest(ctx workflow.Context, limit time.Duration, why string, condition func() bool) {
	if limit <= 0 || condition() {
		return
	}
	timerCtx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	timer := workflow.NewTimerWithOptions(timerCtx, limit, workflow.TimerOptions{Summary: why})
	await(ctx, func() bool { return timer.IsReady() || condition() })
}
