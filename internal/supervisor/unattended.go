package supervisor

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/workflows"
)

// An UnattendedWatcher warns of the queues whose own workflow cannot: those with due
// jobs and no worker, and those that were stopped and forgotten. Every worker has
// one, and PostgreSQL chooses which of them sends each warning.
type UnattendedWatcher struct {
	DB         *store.DB
	Worker     string
	Queues     []string // The worker's own.
	StallAfter time.Duration
	// MaxPause and Alerts have the settings for any queue.
	MaxPause func(queue string) time.Duration
	Alerts   func(queue string) *alert.Set
	// Admitted reports whether the database is known to be the right one, and not a copy.
	Admitted  func() bool
	Logger    *slog.Logger
	Telemetry *telemetry.Telemetry

	// Both are by the queue's name.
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

// Run keeps watch until ctx ends. It then leaves its warnings for another worker to continue.
func (u *UnattendedWatcher) Run(ctx context.Context) {
	u.sightings, u.senders = map[string]sighting{}, map[string]*alert.Sender{}
	var surveyAt time.Time
	for wait.Sleep(ctx, time.Second) {
		if began := time.Now(); !began.Before(surveyAt) && u.Admitted() {
			if err := u.survey(ctx); err != nil { // The checks of this worker's own queues report the error.
				u.surveyedFrom, u.failedAt = time.Time{}, time.Now()
			}
			surveyAt = began.Add(u.surveyEvery(time.Since(began)))
		}
		for name, sender := range u.senders {
			u.step(ctx, name, sender)
		}
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveLimit)
	defer cancel()
	finish(ctx, slices.Collect(maps.Values(u.senders)))
	for name, sender := range u.senders {
		_, _ = u.save(ctx, u.storedAs(name), sender.Incident(), forAnyone) // Failing that, the lease runs out.
	}
}

// surveyEvery fits several surveys into the grace period, unless they are slow and would load the database.
func (u *UnattendedWatcher) surveyEvery(took time.Duration) time.Duration {
	return max(min(u.StallAfter/6, 5*time.Second), min(20*took, 30*time.Second))
}

// survey looks at the unattended queues, and opens, updates and resolves their warnings.
func (u *UnattendedWatcher) survey(ctx context.Context) error {
	// A verdict with no state means that the queue could not be judged this time.
	verdicts, err := monitor.Unattended(ctx, u.DB, u.Queues, u.MaxPause)
	if err != nil {
		return err
	}
	now := time.Now().UTC()
	u.surveyedFrom = cmp.Or(u.surveyedFrom, now)
	for name, verdict := range verdicts {
		// After an outage, its workers have yet to say that they are there.
		if verdict.Cause == queue.Unserved && now.Sub(u.failedAt) < 2*queues.PresenceEvery {
			verdicts[name] = queue.Verdict{}
		}
	}
	u.note(verdicts, now)
	u.Telemetry.ObserveUnattended(verdicts)

	stored, err := queues.Warnings(ctx, u.DB)
	if err != nil {
		return err
	}
	u.adoptAbandoned(ctx, stored, verdicts)
	u.open(ctx, stored, now)
	return u.update(ctx, verdicts, now)
}

// note keeps the sighting of a queue with an open warning until it has been well for a while.
func (u *UnattendedWatcher) note(verdicts map[string]queue.Verdict, now time.Time) {
	for name, verdict := range verdicts {
		if verdict.State != "" {
			first := cmp.Or(u.sightings[name].first, now)
			verdict.Worker, verdict.Since = u.Worker, cmp.Or(verdict.Since, first)
			u.sightings[name] = sighting{verdict, first, now}
		}
	}
	maps.DeleteFunc(u.sightings, func(name string, seen sighting) bool {
		return seen.last.Before(now) && (u.senders[name] == nil || now.Sub(seen.last) >= alert.HealthNeeded)
	})
}

// adoptAbandoned continues the warnings whose sender has stopped or died.
func (u *UnattendedWatcher) adoptAbandoned(ctx context.Context, stored []queues.Warning, verdicts map[string]queue.Verdict) {
	for _, row := range stored {
		incident, ok := decode(row.Incident)
		verdict, listed := verdicts[row.Queue]
		switch {
		case !ok || row.Sender != "" || listed && verdict.State == "":
		case row.StoredAs == u.storedAs(row.Queue):
			u.takeOn(ctx, row.Queue, incident)
		case row.StoredAs == queues.WarningName(row.Queue, true):
			// Its worker had no channel, and may be gone for good. If the trouble lasts, this one warns anew.
			incident.Resolution, incident.ResolvedAt = "The worker that logged this warning has stopped.", time.Now().UTC()
			if held, _ := u.save(ctx, row.StoredAs, incident, heldHere); held {
				_, _ = u.save(ctx, row.StoredAs, incident, forNoWorker) // Failing that, a later survey does.
			}
		}
	}
}

// open begins a warning for each queue that has none, and is in trouble now.
func (u *UnattendedWatcher) open(ctx context.Context, stored []queues.Warning, now time.Time) {
	for name, seen := range u.sightings {
		warned := slices.ContainsFunc(stored, func(row queues.Warning) bool { return row.StoredAs == u.storedAs(name) })
		// The gap between two workers of a deploy is no trouble.
		lasts := seen.verdict.Cause != queue.Unserved || now.Sub(seen.first) >= u.StallAfter
		if !warned && lasts && seen.last.Equal(now) {
			u.takeOn(ctx, name, alert.Incident{Key: workflows.IncidentKey(seen.verdict.State, now, uuid.NewString()), Verdict: seen.verdict})
		}
	}
}

func (u *UnattendedWatcher) update(ctx context.Context, verdicts map[string]queue.Verdict, now time.Time) error {
	for name, sender := range u.senders {
		_, listed := verdicts[name]
		switch seen, found := u.sightings[name]; {
		case found:
			sender.SetVerdict(seen.verdict, now)
		case !listed && now.Sub(u.surveyedFrom) >= alert.HealthNeeded:
			settings, err := queues.Read(ctx, u.DB, name)
			if err != nil {
				return err
			}
			sender.Resolve(whyAttended(settings))
		}
	}
	return nil
}

// whyAttended says why a queue needs no warning any more. An order ends the warning, and not its cause.
func whyAttended(settings queues.Settings) string {
	switch {
	case settings.Stop != nil && settings.Stop.Cause == queue.StopAsked:
		return "The queue is stopped, so no job runs until it is started. It is warned of again if jobs wait for longer than CANARYQ_MAX_PAUSE."
	case settings.Paused:
		return alert.ResolutionPaused
	case len(settings.Workers) > 0:
		return "The queue has a worker again."
	default:
		return "The queue still has no worker, and no longer has jobs that wait for one."
	}
}

// takeOn makes this worker the warning's sender, unless the queue has one already.
func (u *UnattendedWatcher) takeOn(ctx context.Context, name string, incident alert.Incident) {
	if u.senders[name] != nil {
		return
	}
	sender := newSender(name, incident, u.Alerts(name), u.Logger.With("queue", name), u.Telemetry)
	if held, _ := u.save(ctx, u.storedAs(name), sender.Incident(), heldHere); held {
		u.senders[name] = sender
	}
}

// step stores a warning's progress, renews its lease and sends what is due. Without
// the database it still sends, since then no other worker can take the lease.
func (u *UnattendedWatcher) step(ctx context.Context, name string, sender *alert.Sender) {
	sender.Collect()
	next := heldHere
	if sender.Done() {
		next = forNoWorker
	}
	switch held, err := u.save(ctx, u.storedAs(name), sender.Incident(), next); {
	case err == nil && !held:
		delete(u.senders, name)
	case ctx.Err() == nil:
		sender.Step(ctx)
	}
}

// storedAs keeps the warnings of workers with no channel apart, so that they hold none back from a worker that has one.
func (u *UnattendedWatcher) storedAs(name string) string {
	return queues.WarningName(name, u.Alerts(name).LogOnly())
}

// save reports whether this worker holds the warning's lease afterwards.
func (u *UnattendedWatcher) save(ctx context.Context, storedAs string, incident alert.Incident, next custody) (held bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	stored, err := incidentStore{u.DB, storedAs, u.Worker}.save(ctx, incident, next)
	return err == nil && stored.heldBy(u.Worker, incident.Key), err
}
