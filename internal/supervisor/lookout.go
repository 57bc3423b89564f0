package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// A Lookout warns of the queues that no workflow answers for: those with due jobs
// and no worker, and those that were stopped and forgotten. Every worker has
// one, and PostgreSQL chooses which of them sends each warning.
type Lookout struct {
	DB         *store.DB
	Worker     string
	Queues     []string // Its own.
	StallAfter time.Duration
	// MaxPause and Alerts have the settings for any queue.
	MaxPause func(queue string) time.Duration
	Alerts   func(queue string) *alert.Set
	// Admitted reports whether the database is known to be the right one, and not a copy.
	Admitted  func() bool
	Logger    *slog.Logger
	Telemetry *telemetry.Telemetry

	sightings map[string]sighting
	senders   map[string]*alert.Sender
	// surveyedFrom begins an unbroken run of surveys, and failedAt is when one last failed.
	surveyedFrom, failedAt time.Time
}

// A sighting is a queue's latest trouble, and when surveys first and last found it.
type sighting struct {
	verdict     queue.Verdict
	first, last time.Time
}

// Run keeps watch until ctx ends. Another worker then carries the warnings on.
func (l *Lookout) Run(ctx context.Context) {
	l.sightings, l.senders = map[string]sighting{}, map[string]*alert.Sender{}
	var surveyAt time.Time
	for wait.Sleep(ctx, time.Second) {
		if began := time.Now(); !began.Before(surveyAt) && l.Admitted() {
			err := l.survey(ctx)
			if err != nil {
				l.surveyedFrom, l.failedAt = time.Time{}, time.Now() // The checks of this worker's own queues report the error.
			}
			surveyAt = began.Add(max(min(l.StallAfter/6, 5*time.Second), min(20*time.Since(began), 30*time.Second)))
		}
		for name, sender := range l.senders {
			l.carry(ctx, name, sender)
		}
	}
}

func (l *Lookout) survey(ctx context.Context) error {
	verdicts, err := monitor.Unattended(ctx, l.DB, l.Queues, l.MaxPause)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	l.surveyedFrom = cmp.Or(l.surveyedFrom, now)
	for name, verdict := range verdicts {
		// After an outage, its workers have yet to say that they are there.
		if verdict.Cause == queue.Unserved && now.Sub(l.failedAt) < 2*queues.PresenceEvery {
			verdicts[name] = queue.Verdict{}
		}
	}
	l.note(verdicts, now)
	l.Telemetry.ObserveUnattended(verdicts)

	stored, err := queues.Warnings(ctx, l.DB)
	if err != nil {
		return err
	}
	maps.DeleteFunc(stored, func(name string, _ queues.Incident) bool { return l.Alerts(name).LogOnly() })
	for name, row := range stored {
		var incident alert.Incident
		verdict, listed := verdicts[name]
		unreadable := listed && verdict.State == ""
		if l.senders[name] == nil && row.Sender == "" && !unreadable && json.Unmarshal(row.Progress, &incident) == nil {
			l.takeOn(ctx, name, incident)
		}
	}
	for name, seen := range l.sightings {
		_, taken := stored[name]
		// The gap between two workers of a deploy is no trouble.
		lasts := seen.verdict.Cause != queue.Unserved || now.Sub(seen.first) >= l.StallAfter
		if l.senders[name] == nil && !taken && lasts && seen.last.Equal(now) {
			l.takeOn(ctx, name, alert.Incident{Key: workflows.IncidentKey(seen.verdict.State, now, uuid.NewString()), Verdict: seen.verdict})
		}
	}
	for name, sender := range l.senders {
		_, listed := verdicts[name]
		switch seen, found := l.sightings[name]; {
		case found:
			sender.SetVerdict(seen.verdict, now)
		case !listed && now.Sub(l.surveyedFrom) >= alert.HealthNeeded:
			sender.Resolve("The queue has a worker again, or no longer has jobs that wait for one.")
		}
	}
	return nil
}

func (l *Lookout) note(verdicts map[string]queue.Verdict, now time.Time) {
	for name, verdict := range verdicts {
		if verdict.State != "" {
			first := cmp.Or(l.sightings[name].first, now)
			verdict.Worker, verdict.Since = l.Worker, cmp.Or(verdict.Since, first)
			l.sightings[name] = sighting{verdict, first, now}
		}
	}
	maps.DeleteFunc(l.sightings, func(name string, seen sighting) bool {
		return seen.last.Before(now) && (l.senders[name] == nil || now.Sub(seen.last) >= alert.HealthNeeded)
	})
}

// takeOn makes this worker the warning's sender, unless PostgreSQL names another.
func (l *Lookout) takeOn(ctx context.Context, name string, incident alert.Incident) {
	sender := alert.NewSender(name, incident, l.Alerts(name).Policy(), func(ctx context.Context, channel alert.Name, message alert.Message) error {
		err := l.Alerts(name).Notify(context.WithoutCancel(ctx), channel, message)
		if err != nil {
			l.Logger.ErrorContext(ctx, "alert not delivered", "queue", name, "channel", channel, "incident", message.Incident,
				"state", message.Verdict.State, "summary", message.Verdict.Summary, "error", err)
		}
		return err
	})
	if ours, err := l.save(ctx, name, sender.Incident(), l.Worker); err == nil && ours {
		l.senders[name] = sender
	}
}

// carry delivers what is due, and renews the lease. It gives way if another worker has taken that.
func (l *Lookout) carry(ctx context.Context, name string, sender *alert.Sender) {
	sender.Collect()
	incident, holder := sender.Incident(), l.Worker
	if incident.Resolution != "" && !slices.ContainsFunc(incident.Progress.Recipients, func(r *alert.Recipient) bool { return r.MayKnow }) {
		holder = ""
	}
	if ours, err := l.save(ctx, name, incident, holder); err == nil && (!ours || holder == "") {
		delete(l.senders, name)
	} else {
		sender.Step(ctx)
	}
}

func (l *Lookout) save(ctx context.Context, name string, incident alert.Incident, holder string) (ours bool, err error) {
	if l.Alerts(name).LogOnly() { // A worker that can tell nobody must not keep a warning from one that can.
		return true, nil
	}
	row, err := rowOf(incident, holder)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	stored, err := queues.SaveIncident(ctx, l.DB, queues.WarningName(name), l.Worker, row)
	return senderOf(stored, incident.Key) == l.Worker, err
}
