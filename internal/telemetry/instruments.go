package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/canaryq/canaryq/queue"
)

type instruments struct {
	jobDuration metric.Float64Histogram
	deliveries  metric.Int64Counter

	state, due, running, hidden metric.Int64ObservableGauge
	slots, busy, unattended     metric.Int64ObservableGauge
	lastProof, oldestDue        metric.Float64ObservableGauge
}

func (t *Telemetry) newInstruments(meter metric.Meter) error {
	var errs [12]error
	m := &t.instruments
	about := metric.WithDescription
	seconds := metric.WithUnit("s")
	m.jobDuration, errs[0] = meter.Float64Histogram("canaryq.job.duration", seconds, about("How long attempts ran, by how they ended."))
	m.deliveries, errs[1] = meter.Int64Counter("canaryq.alert.deliveries", about("Attempts to deliver an alert."))
	m.state, errs[2] = meter.Int64ObservableGauge("canaryq.state",
		about("1 for the state that this worker finds the queue in, 0 for the others."))
	m.due, errs[3] = meter.Int64ObservableGauge("canaryq.jobs.due", about("Jobs that are due and not claimed."))
	m.running, errs[4] = meter.Int64ObservableGauge("canaryq.jobs.running", about("Jobs that are running, on any worker."))
	m.hidden, errs[5] = meter.Int64ObservableGauge("canaryq.jobs.hidden", about("Due jobs that this worker cannot see."))
	m.lastProof, errs[6] = meter.Float64ObservableGauge("canaryq.last_proof.timestamp", seconds,
		about("When this worker last found the queue healthy; 0 if never."))
	m.oldestDue, errs[7] = meter.Float64ObservableGauge("canaryq.oldest_due.age", seconds,
		about("How long the oldest due job has waited."))
	m.slots, errs[8] = meter.Int64ObservableGauge("canaryq.slots", about("Jobs that this worker can run at once."))
	m.busy, errs[9] = meter.Int64ObservableGauge("canaryq.slots.busy", about("Jobs that this worker is running."))
	m.unattended, errs[10] = meter.Int64ObservableGauge("canaryq.jobs.unattended",
		about("Due jobs of a queue that has no worker, or was stopped and forgotten."))
	_, errs[11] = meter.RegisterCallback(t.collect,
		m.slots, m.busy, m.unattended, m.state, m.due, m.running, m.hidden, m.lastProof, m.oldestDue)
	return errors.Join(errs[:]...)
}

// ObserveUnattended takes the latest verdicts on the queues that have no worker or are stopped, by name.
func (t *Telemetry) ObserveUnattended(verdicts map[string]queue.Verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unattended = verdicts
}

func (t *Telemetry) collect(_ context.Context, o metric.Observer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, q := range t.queues {
		t.instruments.report(o, q)
	}
	for name, verdict := range t.unattended {
		if verdict.State != "" {
			o.ObserveInt64(t.instruments.unattended, int64(verdict.Counts.Due),
				metric.WithAttributes(attribute.String("queue", name), attribute.String("cause", string(verdict.Cause))))
		}
	}
	return nil
}

func (m *instruments) report(o metric.Observer, q *Queue) {
	q.mu.Lock()
	verdict, lastProof := q.verdict, q.lastProof
	q.mu.Unlock()
	label := metric.WithAttributes(attribute.String("queue", q.name))
	o.ObserveFloat64(m.lastProof, lastProof, label)

	for _, state := range queue.States() {
		if state == queue.Stopped || state == queue.NoWorker {
			continue // No worker can report these.
		}
		var current int64
		if state == verdict.State {
			current = 1
		}
		o.ObserveInt64(m.state, current, label, metric.WithAttributes(attribute.String("state", string(state))))
	}

	// A worker that could not count must not report an empty queue.
	if verdict.State == "" || verdict.State == queue.Unreachable || verdict.State == queue.Denied {
		return
	}
	o.ObserveInt64(m.due, int64(verdict.Counts.Due), label)
	o.ObserveInt64(m.running, int64(verdict.Counts.Running), label)
	o.ObserveInt64(m.hidden, int64(verdict.Counts.Hidden), label)
	o.ObserveInt64(m.slots, int64(verdict.Pace.Slots), label)
	o.ObserveInt64(m.busy, int64(verdict.Pace.Busy), label)
	var age time.Duration
	if !verdict.OldestDue.IsZero() {
		age = max(0, verdict.CheckedAt.Sub(verdict.OldestDue))
	}
	o.ObserveFloat64(m.oldestDue, age.Seconds(), label)
}
