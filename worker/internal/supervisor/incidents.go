package supervisor

import (
	"context"
	"log/slog"
	"reflect"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/queue"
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
	updated, _ := o.keeper.Update(ctx, alert.Record{}, change)
	if updated.Latest().News() != known.Latest().News() {
		o.watched.Notify()
	}
}

// nextChange leaves it to CanaryCheck to end an incident or to lessen its cause, while there is a workflow
// to run that. Only the workflow hears from a worker that cannot reach PostgreSQL.
func (o *observer) nextChange(ctx context.Context, known alert.Record, stored bool) func(*alert.Record) {
	verdict := o.Verdict()
	now := time.Now()
	// With no record to go by, a worker could only open a second incident.
	loopsKey := o.state().run.Memo.Incident
	uninformed := !stored && known.Open() == nil && (known.Installation == "" || loopsKey != "")
	switch {
	case verdict.Cause == queue.StopAsked && known.Open() != nil && o.storedStop(ctx) != nil:
		return func(r *alert.Record) { r.Stop(now) }
	case verdict.Cause == queue.StopAsked:
	case !o.LoopAnswers() && uninformed && loopsKey != "" && verdict.Alarming():
		return func(r *alert.Record) { // It goes on with the incident that the workflow last had.
			r.Merge(alert.Record{Incidents: []alert.Incident{{Key: loopsKey, OpenedAt: now}}})
			r.Trouble(verdict, now)
		}
	case !o.LoopAnswers():
		return o.judge(ctx, verdict, isCutOff(o.OpenIncident(), o.Worker))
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

// isCutOff reports trouble that keeps another worker from the queue's database, so that its silence there proves nothing.
func isCutOff(trouble queue.Verdict, self string) bool {
	return trouble.Worker != self && (trouble.Cause == queue.NoConnection || trouble.Cause == queue.LoginRefused || trouble.Moved())
}
