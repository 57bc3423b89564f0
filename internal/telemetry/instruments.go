package telemetry

import (
	"context"
	"errors"
	"sync/atomic"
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

	unattendedVerdicts atomic.Pointer[map[string]queue.Verdict]
}

func newInstruments(meter metric.Meter, queues func() []*Queue) (*instruments, error) {
	var errs []error
	var gauges []metric.Observable
	count := func(name, description string) metric.Int64ObservableGauge {
		gauge, err := meter.Int64ObservableGauge(name, metric.WithDescription(description))
		errs = append(errs, err)
		gauges = append(gauges, gauge)
		return gauge
	}
	seconds := func(name, description string) metric.Float64ObservableGauge {
		gauge, err := meter.Float64ObservableGauge(name, metric.WithDescription(description), metric.WithUnit("s"))
		errs = append(errs, err)
		gauges = append(gauges, gauge)
		return gauge
	}
	m := &instruments{
		state:      count("canaryq.state", "1 for the state that this worker finds the queue in, 0 for the others."),
		due:        count("canaryq.jobs.due", "Jobs that are due and not claimed."),
		running:    count("canaryq.jobs.running", "Jobs that are running, on any worker."),
		hidden:     count("canaryq.jobs.hidden", "Due jobs that this worker cannot see."),
		unattended: count("canaryq.jobs.unattended", "Due jobs of a queue that has no worker, or was stopped and forgotten."),
		slots:      count("canaryq.slots", "Jobs that this worker can run at once."),
		busy:       count("canaryq.slots.busy", "Jobs that this worker is running."),
		lastProof:  seconds("canaryq.last_proof.timestamp", "When this worker last found the queue healthy; 0 if never."),
		oldestDue:  seconds("canaryq.oldest_due.age", "How long the oldest due job has waited."),
	}
	var durationErr, deliveriesErr error
	m.jobDuration, durationErr = meter.Float64Histogram("canaryq.job.duration",
		metric.WithUnit("s"), metric.WithDescription("How long attempts ran, by how they ended."))
	m.deliveries, deliveriesErr = meter.Int64Counter("canaryq.alert.deliveries", metric.WithDescription("Attempts to deliver an alert."))
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, q := range queues() {
			m.report(o, q)
		}
		m.reportUnattended(o)
		return nil
	}, gauges...)
	return m, errors.Join(append(errs, durationErr, deliveriesErr, err)...)
}

func (m *instruments) report(o metric.Observer, q *Queue) {
	verdict, lastProof := q.latest()
	label := metric.WithAttributes(q.label)

	// Zero rather than absent, so that a worker that never got to check is noticed.
	var provenAt float64
	if !lastProof.IsZero() {
		provenAt = float64(lastProof.UnixMilli()) / 1000
	}
	o.ObserveFloat64(m.lastProof, provenAt, label)

	for _, state := range queue.States() {
		if state == queue.Stopped || state == queue.NoWorker {
			continue // No worker can report these.
		}
		var current int64
		if state == verdict.State {
			current = 1
		}
		o.ObserveInt64(m.state, current, metric.WithAttributes(q.label, attribute.String("state", string(state))))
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
