package supervisor

import (
	"context"
	"log/slog"
	"reflect"
	"time"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/queue"
)

const (
	// A check that takes longer goes on, and CanaryCheck answers with the one before it.
	checkLimit = 2 * time.Second
	readLimit  = time.Second
)

// ownRecord keeps a record in the database, while that is the queue's.
type ownRecord func() (*store.DB, error)

func (database ownRecord) Update(ctx context.Context, known alert.Record, change func(*alert.Record)) (alert.Record, error) {
	db, err := database()
	if err != nil {
		return known, err
	}
	return record.Store{DB: db}.Update(ctx, known, change)
}

func newKeeper(subject alert.Subject, db ownRecord, channels *alert.Set, logger *slog.Logger, metrics *telemetry.Telemetry) *alert.Keeper {
	return &alert.Keeper{
		Subject: subject, Store: db, Channels: channels, Logger: logger,
		Attempted: func(channel alert.Name, delivered bool) {
			metrics.AlertDelivered(subject.Queue, string(channel), delivered)
		},
	}
}

// OpenIncident returns the trouble of the incident that is open, or zero.
func (s *Supervisor) OpenIncident() queue.Verdict {
	if known, _ := s.keeper.Record(); known.Open() != nil {
		return known.Open().Verdict()
	}
	return queue.Verdict{}
}

// check is CanaryCheck.
func (s *Supervisor) check(ctx context.Context, in activities.CanaryCheckInput) activities.Report {
	s.Load(ctx)
	s.remember(in.Identity)
	s.keeper.Update(ctx, in.Record, func(*alert.Record) {}) // The check must know what is yet to be proved.
	checking, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	verdict := s.Monitor.Check(checking)
	change := s.judge(ctx, verdict, in.OthersInTrouble)
	stop := s.storedStop(ctx)
	if stop != nil && stop.Cause == queue.StopAsked {
		change = func(*alert.Record) {} // A stop resolves the incident, and nothing opens another.
	}
	known, _ := s.keeper.Update(ctx, in.Record, change)
	report := s.newReport(verdict, known)
	report.StopAsked = stop != nil && stop.RunID == ""
	s.noteReport(report, true)
	s.watchSoon() // The workflow is running, and is about to act on this.
	return report
}

// judge returns the change that the verdicts of all the queue's workers call for.
func (s *Supervisor) judge(ctx context.Context, own queue.Verdict, othersInTrouble bool) func(*alert.Record) {
	var peers []queue.Verdict
	trouble := s.OpenIncident()
	if trouble.State != "" {
		ctx, cancel := context.WithTimeout(ctx, readLimit)
		defer cancel()
		db, err := s.OwnDatabase()
		if err == nil {
			peers, err = queues.TroubledPeers(ctx, db, s.Queue, s.Worker)
		}
		othersInTrouble = othersInTrouble || err != nil
	}
	if othersInTrouble {
		peers = append(peers, queue.Verdict{State: queue.Unverified, InGrace: true})
	}
	// An outage of Temporal that is still in its grace period keeps no other incident open.
	excuse := func(v *queue.Verdict) {
		if v.Cause == queue.NoTemporal && v.InGrace && trouble.Cause != queue.NoTemporal {
			*v = queue.Verdict{State: queue.Idle}
			if s.Monitor.Settings().Paused {
				v.State = queue.Paused
			}
		}
	}
	excuse(&own)
	for i := range peers {
		excuse(&peers[i])
	}
	now := time.Now()
	return func(r *alert.Record) { r.Observe(own, peers, now) }
}

// storedStop asks again if the last check found a stop, since a start may have followed it.
func (s *Supervisor) storedStop(ctx context.Context) *queues.Stop {
	db, err := s.OwnDatabase()
	if err != nil || s.Monitor.Settings().Stop == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	settings, _ := queues.Read(ctx, db, s.Queue) // Failing that, the next check finds it.
	return settings.Stop
}

// An observer puts this worker's verdicts in the record, so that no alert waits for the workflow.
type observer struct {
	*Supervisor
	lastEvent int64
}

func (o *observer) observe(ctx context.Context) {
	lastEvent := o.Monitor.Settings().LastEvent
	known, stored := o.keeper.Record()
	change := o.nextChange(ctx, known, stored)
	changed := known.Clone()
	change(&changed)
	if stored && lastEvent == o.lastEvent && reflect.DeepEqual(changed, known) {
		return
	}
	o.lastEvent = lastEvent
	o.keeper.Update(ctx, alert.Record{}, change)
	o.watched.Notify() // There may be news to report.
}

// nextChange leaves it to CanaryCheck to end an incident or to lessen its cause, while there is a workflow
// to run that. Only the workflow hears from a worker that cannot reach PostgreSQL.
func (o *observer) nextChange(ctx context.Context, known alert.Record, stored bool) func(*alert.Record) {
	verdict := o.Verdict()
	now := time.Now()
	// With no record to go by, a worker could only open a second incident.
	uninformed := !stored && known.Open() == nil && (known.Installation == "" || o.state().run.Memo.Incident != "")
	switch {
	case verdict.Cause == queue.StopAsked && known.Open() != nil && o.storedStop(ctx) != nil:
		return func(r *alert.Record) { r.Stop(now) }
	case verdict.Cause == queue.StopAsked:
	case !o.LoopAnswers():
		return o.judge(ctx, verdict, false)
	case !verdict.Healthy() && !uninformed:
		return func(r *alert.Record) {
			trouble := verdict
			if open := r.Open(); open != nil && !verdict.WorseThan(open.Verdict()) {
				trouble.InGrace = true
			}
			r.Trouble(trouble, now)
		}
	}
	return func(*alert.Record) {}
}
