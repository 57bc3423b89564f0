package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/activities/channels"
	"github.com/canaryq/canaryq/internal/sight"
)

// The signals between an Orchestrator and its Incident.
const (
	SignalIncident = "update"   // To the Incident, with an [IncidentUpdate].
	SignalProgress = "progress" // To the Orchestrator, with an [IncidentProgress].
)

// incidentHistoryLimit is where an incident rolls over at its next quiet
// moment. At twice the length it no longer waits for one.
const incidentHistoryLimit = 2000

// IncidentID is the workflow id of a queue's incident.
func IncidentID(queue, key string) string { return "canaryq/" + queue + "/incident/" + key }

// IncidentInput opens an incident.
type IncidentInput struct {
	Queue   string          `json:"queue"`
	Key     string          `json:"key"` // Channels know the incident by it, so it is unique among all queues.
	Verdict sight.Verdict   `json:"verdict"`
	Policy  channels.Policy `json:"policy"`

	// Carried is what the run before this one had done. It is empty at first.
	Carried escalationState `json:"carried,omitzero"`
}

// An IncidentUpdate is news for an open incident. Any of its fields may be set.
type IncidentUpdate struct {
	Verdict    *sight.Verdict   `json:"verdict,omitempty"`
	Policy     *channels.Policy `json:"policy,omitempty"`
	AckedBy    string           `json:"acked_by,omitempty"`
	Resolution string           `json:"resolution,omitempty"` // A sentence that says why it is over.
}

// IncidentProgress tells the Orchestrator how far an open incident has come.
type IncidentProgress struct {
	Key      string    `json:"key"`
	OpenedAt time.Time `json:"opened_at"`
	Tier     int       `json:"tier"`
	AckedBy  string    `json:"acked_by,omitempty"`
}

// Incident tells people of one episode of trouble, tier after tier, until it
// is sent a resolution.
func Incident(ctx workflow.Context, in IncidentInput) error {
	i := &incident{
		escalation: newEscalation(in, workflow.Now(ctx)),
		queue:      in.Queue,
		key:        in.Key,
		updates:    workflow.GetSignalChannel(ctx, SignalIncident),
		cancelled:  func() bool { return ctx.Err() != nil },
	}
	// A cancelled incident still owes its channels a resolution.
	detached, _ := workflow.NewDisconnectedContext(ctx)
	return i.run(detached)
}

type incident struct {
	escalation
	queue, key string
	updates    workflow.ReceiveChannel
	cancelled  func() bool
	resolution string

	deliveries []*delivery // In flight, at most one per channel.
	alarm      alarm

	reported   IncidentProgress
	reportedAt time.Time       // The check-in that it belonged to.
	report     workflow.Future // In flight, or nil.
	orphaned   bool            // The last report found no Orchestrator.
	recorded   IncidentRecord
}

// An alarm is the incident's one timer.
type alarm struct {
	at     time.Time
	timer  workflow.Future
	cancel workflow.CancelFunc
}

func (i *incident) run(ctx workflow.Context) error {
	// Updates are read last, so that trouble which ends at once is still told.
	for i.resolution == "" {
		i.escalate(workflow.Now(ctx))
		i.startDeliveries(ctx)
		i.reportProgress(ctx)
		i.show(ctx)

		if err := i.wait(ctx); err != nil {
			return err
		}
		i.collectDeliveries(ctx)
		rollOver := i.shouldRollOver(ctx)
		if rollOver {
			i.recallDeliveries(ctx)
		}
		i.readUpdates(ctx) // Nothing may block between this and a roll-over.
		if rollOver && i.resolution == "" {
			return workflow.NewContinueAsNewError(ctx, Incident, IncidentInput{
				Queue: i.queue, Key: i.key, Verdict: i.verdict, Policy: i.policy, Carried: i.escalationState,
			})
		}
	}
	i.resolve(ctx)
	return nil
}

// wait blocks until something has happened or is due.
func (i *incident) wait(ctx workflow.Context) error {
	now := workflow.Now(ctx)
	next := i.nextStep(now)
	if i.alarm.timer == nil || i.alarm.timer.IsReady() || !i.alarm.at.Equal(next.at) {
		if i.alarm.timer != nil {
			i.alarm.cancel()
		}
		timerCtx, cancel := workflow.WithCancel(ctx)
		timer := workflow.NewTimerWithOptions(timerCtx, next.at.Sub(now), workflow.TimerOptions{Summary: next.what})
		i.alarm = alarm{at: next.at, timer: timer, cancel: cancel}
	}
	return workflow.Await(ctx, func() bool {
		return i.updates.Len() > 0 || i.cancelled() || i.alarm.timer.IsReady() ||
			slices.ContainsFunc(i.deliveries, (*delivery).ended) || i.report != nil && i.report.IsReady()
	})
}

func (i *incident) readUpdates(ctx workflow.Context) {
	now := workflow.Now(ctx)
	for update := (IncidentUpdate{}); i.updates.ReceiveAsync(&update); update = (IncidentUpdate{}) {
		if update.Policy != nil {
			i.setPolicy(*update.Policy, now)
			i.recallRetired()
		}
		if update.Verdict != nil {
			i.setVerdict(*update.Verdict, now)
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
	progress := IncidentProgress{Key: i.key, OpenedAt: i.OpenedAt, Tier: i.Tier, AckedBy: i.AckedBy}
	if progress != i.reported || !i.reportedAt.Equal(i.CheckedInAt) {
		i.reported, i.reportedAt = progress, i.CheckedInAt
		i.report = workflow.SignalExternalWorkflow(ctx, OrchestratorID(i.queue), "", SignalProgress, progress)
	}
}

func (i *incident) shouldRollOver(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	length := info.GetCurrentHistoryLength()
	return info.GetContinueAsNewSuggested() || length >= 2*incidentHistoryLimit ||
		length >= incidentHistoryLimit && len(i.deliveries) == 0
}
