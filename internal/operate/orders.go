package operate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// Order gives a queue an order, and returns its status once that has taken effect. A pause, a resume,
// a stop and an acknowledgement are rows in PostgreSQL. They go by signal if that does not take them.
func (q Queue) Order(ctx context.Context, order queue.Control) (queue.Status, error) {
	order.By = text.Trim(text.Printable(order.By), 100)
	switch order.Action {
	case queue.ActionStart, queue.ActionWake, queue.ActionAccept:
		return q.signal(ctx, order)
	}
	var status queue.Status
	err := q.inDatabase(ctx, func(ctx context.Context, db *store.DB) (err error) {
		if err = q.write(ctx, db, order); err == nil {
			status, err = StoredStatus(ctx, db, q.Name)
		}
		return err
	})
	switch {
	case err == nil:
		if status.Incident != nil { // A late signal must not acknowledge the next one.
			order.Incident = status.Incident.Key
		}
		q.tellToo(ctx, order)
	case errors.Is(err, starter.ErrNotRunning), errors.Is(err, starter.ErrIncidentEnded):
	default: // Also with no incident on record: only the workflow knows one that is about the database.
		signalled, signalErr := q.signal(ctx, order)
		if signalErr == nil || errors.Is(signalErr, starter.ErrNoIncident) {
			return signalled, signalErr
		}
		if !errors.Is(err, starter.ErrNoIncident) {
			err = fmt.Errorf("%w; and through Temporal: %w", err, signalErr)
		}
	}
	return status, err
}

func (q Queue) write(ctx context.Context, db *store.DB, order queue.Control) error {
	if err := queues.Check(ctx, db, q.Name); err != nil {
		return err
	}
	switch order.Action {
	case queue.ActionAck:
		return q.acknowledge(ctx, db, order)
	case queue.ActionStop:
		if err := queues.AskToStop(ctx, db, q.Name); err != nil {
			return err
		}
		return q.changeRecord(ctx, db, func(r *alert.Record) { r.Stop(time.Now()) })
	}
	settings, err := queues.Read(ctx, db, q.Name)
	switch {
	case err != nil:
		return err
	case settings.Stop != nil:
		return fmt.Errorf("%s queue %s: %w", order.Action, q.Name, starter.ErrNotRunning)
	case order.Action == queue.ActionPause:
		return queues.PauseAs(ctx, db, q.Name, order.By)
	default:
		return queues.Resume(ctx, db, q.Name)
	}
}

func (q Queue) acknowledge(ctx context.Context, db *store.DB, order queue.Control) error {
	var refusal error
	err := q.changeRecord(ctx, db, func(r *alert.Record) {
		refusal = nil
		open := r.Open()
		switch {
		case open != nil && (order.Incident == "" || order.Incident == open.Key):
			open.Acknowledge(order.By, time.Now())
		case open != nil:
			refusal = fmt.Errorf("%w; the open one is %s", starter.ErrIncidentEnded, open.Key)
		case r.Find(order.Incident) != nil:
			refusal = starter.ErrIncidentEnded
		default:
			refusal = starter.ErrNoIncident
		}
	})
	if err != nil {
		return err
	}
	return refusal
}

func (q Queue) changeRecord(ctx context.Context, db *store.DB, change func(*alert.Record)) error {
	_, err := record.Store{DB: db}.Update(ctx, alert.Record{Subject: alert.Subject{Queue: q.Name}}, change)
	return err
}

// tellToo follows an order with a signal, if Temporal happens to be there. That ends an escalation
// whose workers cannot read the record, and calls off a pause or resume that is still on its way.
func (q Queue) tellToo(ctx context.Context, order queue.Control) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if order.Action == queue.ActionPause || order.Action == queue.ActionResume {
		order.Action = queue.ActionOverride // A repeat of the order could itself be written after the next one.
	}
	if controls, err := q.Temporal(ctx); err == nil {
		_ = controls.Signal(ctx, order)
	}
}

func (q Queue) signal(ctx context.Context, order queue.Control) (queue.Status, error) {
	controls, err := q.Temporal(ctx)
	if err != nil {
		return queue.Status{}, err
	}
	switch order.Action {
	case queue.ActionStop:
		return controls.Stop(ctx)
	case queue.ActionPause:
		return controls.PauseAs(ctx, order.By)
	case queue.ActionResume:
		return controls.Resume(ctx)
	case queue.ActionAccept:
		return controls.Accept(ctx)
	case queue.ActionAck:
		return controls.AckIncident(ctx, order.Incident, order.By)
	case queue.ActionWake:
		err = controls.Wake(ctx)
	default:
		if err = controls.Start(ctx); err == nil { // The workflow takes the stop back too, but only once it has a worker.
			_ = q.inDatabase(ctx, func(ctx context.Context, db *store.DB) error { return queues.ClearStop(ctx, db, q.Name, "") })
		}
	}
	if err != nil {
		return queue.Status{}, err
	}
	return q.Status(ctx)
}
