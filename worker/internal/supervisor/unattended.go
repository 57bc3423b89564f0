package supervisor

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
)

// An UnattendedWatcher warns of the queues whose own workflow cannot: those with due jobs and
// no worker, and those that were stopped and forgotten. Every worker has one. It also prunes the record.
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

	warnings map[string]*warning // By queue.
	senders  sync.WaitGroup
	failedAt time.Time // When a survey last failed.
}

// A warning is kept while its queue is in trouble, or has a resolution to send.
type warning struct {
	keeper     *alert.Keeper
	stopSender context.CancelFunc
	since      time.Time // When surveys first found the present trouble.
}

// Run keeps watch until ctx ends.
func (u *UnattendedWatcher) Run(ctx context.Context) {
	u.warnings = map[string]*warning{}
	defer u.senders.Wait()
	var prunedAt time.Time
	for pause := time.Second; wait.Sleep(ctx, pause); {
		began := time.Now()
		if !u.Admitted() {
			continue
		}
		if u.survey(ctx) != nil { // The checks of this worker's own queues report the error.
			u.failedAt = time.Now()
		}
		// Several surveys fit into the grace period, unless they are slow and would load the database.
		pause = max(time.Second, min(u.StallAfter/6, 5*time.Second), min(20*time.Since(began), 30*time.Second))
		if time.Since(prunedAt) > time.Hour {
			prunedAt = time.Now()
			store.WarnOfRefusal(u.Logger, "cannot remove old incidents", record.Store{DB: u.DB}.Prune(ctx))
		}
	}
}

// survey opens, updates and resolves the warnings.
func (u *UnattendedWatcher) survey(ctx context.Context) error {
	// A verdict with no state means that the queue could not be judged this time.
	verdicts, err := monitor.Unattended(ctx, u.DB, u.Queues, u.MaxPause)
	if err != nil {
		return err
	}
	for name, verdict := range verdicts {
		// After an outage, its workers have yet to say that they are there.
		if verdict.Cause == queue.Unserved && time.Since(u.failedAt) < 2*queues.PresenceEvery {
			verdicts[name] = queue.Verdict{}
		}
	}
	u.Telemetry.ObserveUnattended(verdicts)
	names, err := record.Store{DB: u.DB}.Warned(ctx)
	if err != nil {
		return err
	}
	for name, verdict := range verdicts {
		if verdict.State != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	maps.DeleteFunc(u.warnings, func(name string, w *warning) bool {
		over := !slices.Contains(names, name)
		if over {
			w.stopSender()
		}
		return over
	})
	for _, name := range names {
		if err := u.update(ctx, name, verdicts); err != nil {
			return err
		}
	}
	return nil
}

func (u *UnattendedWatcher) update(ctx context.Context, name string, verdicts map[string]queue.Verdict) error {
	w := u.warningOf(ctx, name)
	now := time.Now().UTC()
	verdict, listed := verdicts[name]
	if !listed {
		w.since = time.Time{}
		settings, err := queues.Read(ctx, u.DB, name)
		if err == nil {
			w.keeper.Update(ctx, alert.Record{}, func(r *alert.Record) { r.Recover(whyAttended(settings), now) })
		}
		return err
	}
	if verdict.State != "" {
		w.since = cmp.Or(w.since, now)
		verdict.Worker = u.Worker
		verdict.Since = cmp.Or(verdict.Since, w.since)
		// The gap between two workers of a deploy is no trouble.
		verdict.InGrace = verdict.Cause == queue.Unserved && now.Sub(w.since) < u.StallAfter
	}
	w.keeper.Update(ctx, alert.Record{}, func(r *alert.Record) {
		if verdict.State != "" {
			r.Trouble(verdict, now)
		}
	})
	return nil
}

func (u *UnattendedWatcher) warningOf(ctx context.Context, name string) *warning {
	if u.warnings[name] == nil {
		subject := alert.Subject{Queue: name, Unattended: true}
		db := func() (*store.DB, error) { return u.DB, nil }
		keeper := newKeeper(subject, db, u.Alerts(name), u.Logger.With("queue", name), u.Telemetry)
		sending, stop := context.WithCancel(ctx)
		u.warnings[name] = &warning{keeper: keeper, stopSender: stop}
		u.senders.Go(func() { keeper.Run(sending) })
	}
	return u.warnings[name]
}

// whyAttended says why a queue needs no warning any more. An order ends the warning, and not its cause.
func whyAttended(settings queues.Settings) string {
	switch {
	case settings.Stop != nil && settings.Stop.Cause == queue.StopAsked:
		return "The queue is stopped, so no job runs until it is started. " +
			"It is warned of again if jobs wait for longer than CANARYQ_MAX_PAUSE."
	case settings.Paused:
		return alert.ResolutionPaused
	case len(settings.Workers) > 0:
		return "The queue has a worker again."
	default:
		return "The queue still has no worker, and no longer has jobs that wait for one."
	}
}
