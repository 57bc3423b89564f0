package supervisor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// storeLimit is short, because an alert does not wait for a database in trouble.
const storeLimit = time.Second

// A fallback alerts while Temporal is away. One worker sends, chosen through
// PostgreSQL; if that is down too, each sends under the same key. When Temporal
// returns, the Incident workflow takes that key over.
type fallback struct {
	*Supervisor
	senders      []*alert.Sender // For the incidents that are not handed back yet.
	healthySince time.Time
	readAt       time.Time
	copied       string // The open incident as it was last copied to PostgreSQL.
}

func (f *fallback) step(ctx context.Context) {
	f.mu.Lock()
	needed := f.workflow.away() || f.reports.failed
	f.mu.Unlock()
	if needed || time.Since(f.readAt) >= queues.PresenceEvery {
		f.adoptAbandoned(ctx, needed)
	}
	if needed {
		f.alert(ctx)
	} else {
		f.healthySince = time.Time{} // It would be stale by the next outage.
		f.handBack(ctx)
		f.copyOpenIncident(ctx)
	}
	f.updateIncidents(func(i *incidents) {
		i.direct = nil
		for _, sender := range f.senders {
			i.direct = append(i.direct, sender.Incident().Key)
		}
	})
}

// alert does here what the Orchestrator and the Incident workflow would.
func (f *fallback) alert(ctx context.Context) {
	verdict := f.worstVerdict(ctx)
	// An outage of Temporal that is still in its grace period keeps no other incident open.
	if healthy := verdict.Healthy() || verdict.Cause == queue.NoTemporal && verdict.InGrace; !healthy {
		f.healthySince = time.Time{}
	} else if f.healthySince.IsZero() {
		f.healthySince = time.Now()
	}
	if f.openSender() == nil && verdict.State != queue.Stopped {
		known := f.knownIncidents()
		if open := cmp.Or(f.propose(verdict), known.open); open != nil && (verdict.Alarming() || !open.Progress.OpenedAt.IsZero()) {
			f.takeOn(ctx, *open)
		}
	}
	if open := f.openSender(); open != nil {
		switch {
		case verdict.Cause == queue.StopAsked, !f.healthySince.IsZero() && time.Since(f.healthySince) >= alert.HealthNeeded:
			open.Resolve(f.resolution(open.Verdict))
		case verdict.Alarming():
			open.SetVerdict(verdict, time.Now().UTC())
		}
	}
	for _, sender := range slices.Clone(f.senders) {
		sender.Step(ctx)
		f.keep(ctx, sender)
	}
}

// resolution says why trouble is over. An outage of Temporal must not hide that the queue is paused.
func (f *fallback) resolution(trouble queue.Verdict) string {
	now := f.Verdict()
	if now.State != queue.Stopped {
		now = f.Monitor.Verdict()
	}
	return alert.Resolution(trouble, now)
}

// worstVerdict is the worst among this worker's verdict and those that the others have stored.
func (f *fallback) worstVerdict(ctx context.Context) queue.Verdict {
	verdict := f.Verdict()
	if verdict.State == queue.Stopped {
		return verdict
	}
	_ = f.inStore(ctx, func(ctx context.Context) error {
		others, err := queues.Verdicts(ctx, f.DB, f.Queue)
		verdict = queue.Worst(verdict, slices.DeleteFunc(others, func(v queue.Verdict) bool { return v.Worker == f.Worker || v.State == queue.Stopped })...)
		return err
	})
	return verdict
}

func (f *fallback) openSender() *alert.Sender {
	for _, sender := range f.senders {
		if sender.Incident().Resolution == "" {
			return sender
		}
	}
	return nil
}

// takeOn makes this worker the incident's sender, unless PostgreSQL names another.
func (f *fallback) takeOn(ctx context.Context, incident alert.Incident) {
	sender := newSender(f.Queue, incident, f.Alerts, f.Logger, f.Telemetry)
	if stored, err := f.save(ctx, sender.Incident(), heldHere); err != nil || stored.heldBy(f.Worker, incident.Key) {
		f.senders = append(f.senders, sender)
	}
}

// keep stores a sender's progress and renews its lease. If another worker has taken the lease, the sender is dropped.
func (f *fallback) keep(ctx context.Context, sender *alert.Sender) {
	incident := sender.Incident()
	f.updateIncidents(func(i *incidents) {
		if incident.Resolution == "" {
			i.open, i.inTemporal = &incident, false
		} else if i.open != nil && i.open.Key == incident.Key {
			i.open, i.latest = nil, incident.Key
		}
	})
	switch stored, err := f.save(ctx, incident, heldHere); {
	case err != nil || stored.heldBy(f.Worker, incident.Key):
	case stored.has(incident.Key): // Another worker has the lease.
		f.drop(sender)
	default: // Another worker has opened an incident under another key.
		sender.Resolve(alert.ResolutionSuperseded)
	}
}

func (f *fallback) drop(sender *alert.Sender) {
	f.senders = slices.DeleteFunc(f.senders, func(other *alert.Sender) bool { return other == sender })
}

// handBack gives each incident to its workflow. That
// reports to the Orchestrator, which resolves it once the queue is healthy.
func (f *fallback) handBack(ctx context.Context) {
	for _, sender := range slices.Clone(f.senders) {
		if !sender.Collect() { // What is on its way would be sent twice.
			f.keep(ctx, sender)
			continue
		}
		if f.state().run.Verdict.Cause == queue.StopAsked {
			sender.Resolve(queue.ResolutionStopped)
		}
		if incident := sender.Incident(); f.signalIncident(ctx, incident) == nil {
			f.drop(sender)
			f.updateIncidents(func(i *incidents) { i.keepCopy(incident) })
			_, _ = f.save(ctx, incident, forNoWorker) // Failing that, it is handed back once more, which changes nothing.
			f.watchSoon()
		}
	}
}

// signalIncident hands an incident to its workflow, which it starts if need be.
func (s *Supervisor) signalIncident(ctx context.Context, incident alert.Incident) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	id := queue.IncidentID(s.Queue, incident.Key)
	_, err := s.Temporal.SignalWithStartWorkflow(ctx, id, queue.SignalIncident, workflows.IncidentUpdate{Handover: &incident, Resolution: incident.Resolution},
		client.StartWorkflowOptions{ID: id, TaskQueue: queue.ControlTaskQueue(s.Queue), StaticSummary: "Queue `" + s.Queue + "`: " + string(incident.Verdict.State)},
		workflows.Incident, workflows.IncidentInput{
			Queue: s.Queue, Key: incident.Key, Verdict: incident.Verdict, Policy: s.Alerts.Policy(),
			Carried: incident.Progress, Resolution: incident.Resolution, ResolvedAt: incident.ResolvedAt,
		})
	return err
}
