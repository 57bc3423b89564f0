package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/queue"
)

// SignalProgress takes a [queue.IncidentProgress] from an Incident to its Orchestrator.
const SignalProgress = "progress"

// incidentHistoryLimit is where an incident rolls over at its next quiet
// moment. At twice the length it no longer waits for one.
const incidentHistoryLimit = 2000

// IncidentInput opens an incident.
type IncidentInput struct {
	Queue   string        `json:"queue"`
	Key     string        `json:"key"` // Channels know the incident by it, so it is unique among all queues.
	Verdict queue.Verdict `json:"verdict"`
	Policy  alert.Policy  `json:"policy"`

	// Carried is what the run before this one, or a worker, had done. It is empty at first.
	Carried alert.Progress `json:"carried,omitzero"`
	// Resolution is set for an incident that began and ended while Temporal was away.
	Resolution string    `json:"resolution,omitempty"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
}

// An IncidentUpdate is news for an open incident. Any of its fields may be set.
type IncidentUpdate struct {
	Verdict    *queue.Verdict `json:"verdict,omitempty"`
	Policy     *alert.Policy  `json:"policy,omitempty"`
	AckedBy    string         `json:"acked_by,omitempty"`
	Resolution string         `json:"resolution,omitempty"` // A sentence that says why it is over.
	// Handover is what a worker did with the incident while Temporal was away.
	Handover *alert.Incident `json:"handover,omitempty"`
}

// Incident tells people of one episode of trouble, tier after tier, until it
// is sent a resolution.
func Incident(ctx workflow.Context, in IncidentInput) error {
	i := &incident{
		Escalation: alert.NewEscalation(in.Carried, in.Verdict, in.Policy, workflow.Now(ctx)),
		resolution: in.Resolution,
		resolvedAt: in.ResolvedAt,
		v1:         workflow.GetVersion(ctx, "progress-in-memo", workflow.DefaultVersion, 1) == workflow.DefaultVersion,
		queue:      in.Queue,
		key:        in.Key,
		updates:    workflow.GetSignalChannel(ctx, queue.SignalIncident),
		cancelled:  func() bool { return ctx.Err() != nil },
	}
	if i.v1 {
		i.BeganUnlabelled()
	}
	// A cancelled incident still owes its channels a resolution.
	detached, _ := workflow.NewDisconnectedContext(ctx)
	return i.run(detached)
}

type incident struct {
	alert.Escalation
	queue, key string
	updates    workflow.ReceiveChannel
	cancelled  func() bool
	resolution string
	resolvedAt time.Time

	deliveries []*delivery // In flight, at most one per channel.
	wakeUp     wakeUp

	reported   queue.IncidentProgress // What the Orchestrator was last told.
	reportedAt time.Time              // The check-in at which it was told.
	report     workflow.Future        // In flight, or nil.
	orphaned   bool                   // The last report found no Orchestrator.

	recorded queue.Incident // What the memo holds under [queue.MemoIncident].
	shared   alert.Incident // What it holds under [MemoHandover].

	v1 bool // The first release began this run, which must issue only the commands that it did.
}

// A wakeUp is the incident's one timer.
type wakeUp struct {
	at     time.Time
	timer  workflow.Future
	cancel workflow.CancelFunc
}

func (i *incident) run(ctx workflow.Context) error {
	// Updates are read last, so that trouble which ends at once is still alerted.
	for i.resolution == "" {
		i.Escalate(workflow.Now(ctx))
		i.startDeliveries(ctx)
		i.reportProgress(ctx)
		i.show(ctx)

		if err := i.wait(ctx); err != nil {
			return err
		}
		i.collectDeliveries(ctx)
		rollOver := i.shouldRollOver(ctx)
		if rollOver {
			i.cancelDeliveries(ctx)
		}
		i.readUpdates(ctx) // Nothing may block between this and a roll-over.
		if rollOver && i.resolution == "" {
			return workflow.NewContinueAsNewError(ctx, Incident, IncidentInput{
				Queue: i.queue, Key: i.key, Verdict: i.Verdict, Policy: i.Policy, Carried: i.Progress,
			})
		}
	}
	i.readUpdates(ctx)
	if !i.v1 {
		// Otherwise the Orchestrator could pass new trouble to this incident, which would never
		// alert it. The signal fails only if the queue is stopped.
		_ = workflow.SignalExternalWorkflow(ctx, queue.OrchestratorID(i.queue), "", signalResolved, i.key).Get(ctx, nil)
	}
	i.resolve(ctx)
	drain(ctx, queue.SignalIncident, func(IncidentUpdate) {}) // They come too late to change anything.
	return nil
}

// wait blocks until something has happened or is due.
func (i *incident) wait(ctx workflow.Context) error {
	now := workflow.Now(ctx)
	next := i.NextStep(now)
	if i.wakeUp.timer == nil || i.wakeUp.timer.IsReady() || !i.wakeUp.at.Equal(next.At) {
		if i.wakeUp.timer != nil {
			i.wakeUp.cancel()
		}
		timerCtx, cancel := workflow.WithCancel(ctx)
		timer := workflow.NewTimerWithOptions(timerCtx, next.At.Sub(now), workflow.TimerOptions{Summary: next.What})
		i.wakeUp = wakeUp{at: next.At, timer: timer, cancel: cancel}
	}
	return workflow.Await(ctx, func() bool {
		return i.updates.Len() > 0 || i.cancelled() || i.wakeUp.timer.IsReady() ||
			slices.ContainsFunc(i.deliveries, (*delivery).ended) || i.report != nil && i.report.IsReady()
	})
}

func (i *incident) readUpdates(ctx workflow.Context) {
	now := workflow.Now(ctx)
	for update := (IncidentUpdate{}); i.updates.ReceiveAsync(&update); update = (IncidentUpdate{}) {
		if update.Handover != nil {
			i.takeOver(*update.Handover)
		}
		if update.Policy != nil {
			i.SetPolicy(*update.Policy, now)
			i.cancelOutdated()
		}
		if update.Verdict != nil {
			i.SetVerdict(*update.Verdict, now)
		}
		i.AckedBy = cmp.Or(i.AckedBy, update.AckedBy)
		i.resolution = cmp.Or(i.resolution, update.Resolution)
	}
	if i.cancelled() {
		i.resolution = cmp.Or(i.resolution, "The incident was cancelled in Temporal. Its cause may remain.")
	}
}

// reportProgress also lets a new Orchestrator find an incident that it did not open.
func (i *incident) reportProgress(ctx workflow.Context) {
	if i.report != nil && i.report.IsReady() {
		i.orphaned = i.report.Get(ctx, nil) != nil
		i.report = nil
	}
	progress := queue.IncidentProgress{Key: i.key, OpenedAt: i.OpenedAt, Tier: i.Tier, AckedBy: i.AckedBy}
	if progress != i.reported || !i.reportedAt.Equal(i.CheckedInAt) {
		i.reported, i.reportedAt = progress, i.CheckedInAt
		i.report = workflow.SignalExternalWorkflow(ctx, queue.OrchestratorID(i.queue), "", SignalProgress, progress)
	}
}

func (i *incident) shouldRollOver(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	length := info.GetCurrentHistoryLength()
	return info.GetContinueAsNewSuggested() || length >= 2*incidentHistoryLimit ||
		length >= incidentHistoryLimit && len(i.deliveries) == 0
}
