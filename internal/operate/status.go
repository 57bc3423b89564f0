package operate

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/queue"
)

// statusLimit is longer than a queue with no worker takes to say so.
const statusLimit = 8 * time.Second

// Status asks the queue's workflow, which hears also from a worker that cannot reach PostgreSQL. It asks
// PostgreSQL for the orders and the incident, and for the rest if the workflow does not answer at once.
func (q Queue) Status(ctx context.Context) (queue.Status, error) {
	var stored storedQueue
	var storeErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		storeErr = q.inDatabase(ctx, func(ctx context.Context, db *store.DB) (err error) {
			stored, err = readQueue(ctx, db, q.Name)
			return err
		})
	})
	status, err := q.askWorkflow(ctx)
	reading.Wait()
	switch {
	case storeErr != nil:
		return status, err
	case err != nil:
		status = stored.status()
		why := strings.Join(strings.Fields(err.Error()), " ")
		status.Summary = strings.TrimSpace(status.Summary + " This answer is from PostgreSQL: " + why + ".")
		return status, nil
	case status.Source == queue.FromMemo, status.State == queue.NoWorker && slices.ContainsFunc(stored.verdicts, lacksTemporal):
		return stored.status(), nil
	case status.State == queue.NoWorker && len(stored.verdicts) > 0:
		status.Summary = "No worker answers through Temporal, though one was there in the last half minute. " +
			"It has died, or has yet to reconnect after an outage."
	}
	return stored.complete(status), nil
}

func lacksTemporal(worker queue.Verdict) bool { return worker.Cause == queue.NoTemporal }

func (q Queue) askWorkflow(ctx context.Context) (queue.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	controls, err := q.Temporal(ctx)
	if err != nil {
		return queue.Status{}, err
	}
	return controls.Status(ctx)
}

// StoredStatus makes a queue's status of what PostgreSQL has.
func StoredStatus(ctx context.Context, db *store.DB, name string) (queue.Status, error) {
	stored, err := readQueue(ctx, db, name)
	return stored.status(), err
}

type storedQueue struct {
	queues.Settings
	verdicts []queue.Verdict
	record   alert.Record
}

func readQueue(ctx context.Context, db *store.DB, name string) (s storedQueue, err error) {
	if s.Settings, err = queues.Read(ctx, db, name); err != nil {
		return s, err
	}
	if s.verdicts, err = queues.Verdicts(ctx, db, name); err != nil {
		return s, err
	}
	s.record, err = record.Store{DB: db}.Read(ctx, alert.Subject{Queue: name})
	// A worker records trouble in the incident a moment before it stores its verdict.
	trouble := s.record.Latest().Verdict()
	for i, verdict := range s.verdicts {
		if verdict.Worker == trouble.Worker && trouble.CheckedAt.After(verdict.CheckedAt) {
			s.verdicts[i] = trouble
		}
	}
	return s, err
}

func (s storedQueue) status() queue.Status {
	status := queue.Status{Queue: s.Name, Source: queue.FromPostgreSQL}
	switch {
	case s.Stop != nil:
		status.Verdict = queue.Stop(s.Stop.Cause, s.Stop.Since)
	case len(s.verdicts) == 0:
		status.Verdict = queue.Verdict{
			State: queue.NoWorker, Summary: "No worker has been there in the last half minute, so no job runs and no alert is sent.",
			Fix: "Start one with `canaryq worker`. It needs no Temporal if this queue has run before.",
		}
	default:
		status.Verdict = queue.Worst(s.verdicts[0], s.verdicts[1:]...)
	}
	return s.complete(status)
}

// complete adds what PostgreSQL owns, which a worker takes a second to notice and the workflow may not know.
func (s storedQueue) complete(status queue.Status) queue.Status {
	switch {
	case s.Stop != nil && (s.Stop.RunID == "" || status.State == queue.Stopped):
		status.Verdict = queue.Stop(s.Stop.Cause, s.Stop.Since)
	case s.Paused && status.Healthy():
		status.State = queue.Paused
		status.Since = s.Pause.Since
	case !s.Paused && status.State == queue.Paused && status.Counts.Due+status.Counts.Running > 0:
		status.State = queue.Working
	case !s.Paused && status.State == queue.Paused:
		status.State = queue.Idle
	}
	if s.record.Open() != nil || status.Incident != nil && s.record.Find(status.Incident.Key) != nil {
		status.Incident = s.record.Progress()
	}
	status.Verdict = status.Addressed(s.Name)
	return status
}
