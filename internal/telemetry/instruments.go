package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/canaryq/canaryq/queue"
)

// newInstruments drops the meter's errors, since only a malformed name makes one.
func (t *Telemetry) newInstruments(meter metric.Meter) {
	about := metric.WithDescription
	seconds := metric.WithUnit("s")
	t.jobDuration, _ = meter.Float64Histogram("canaryq.job.duration", seconds, about("How long attempts ran, by how they ended."))
	t.deliveries, _ = meter.Int64Counter("canaryq.alert.deliveries", about("Attempts to deliver an alert."))
	state, _ := meter.Int64ObservableGauge("canaryq.state", about("1 for the state that this worker finds the queue in, 0 for the others."))
	due, _ := meter.Int64ObservableGauge("canaryq.jobs.due", about("Jobs that are due and not claimed."))
	running, _ := meter.Int64ObservableGauge("canaryq.jobs.running", about("Jobs that are running, on any worker."))
	hidden, _ := meter.Int64ObservableGauge("canaryq.jobs.hidden", about("Due jobs that this worker cannot see."))
	slots, _ := meter.Int64ObservableGauge("canaryq.slots", about("Jobs that this worker can run at once."))
	busy, _ := meter.Int64ObservableGauge("canaryq.slots.busy", about("Jobs that this worker is running."))
	oldestDue, _ := meter.Float64ObservableGauge("canaryq.oldest_due.age", seconds, about("How long the oldest due job has waited."))
	lastProof, _ := meter.Float64ObservableGauge("canaryq.last_proof.timestamp", seconds,
		about("When this worker last found the queue healthy; 0 if never."))
	unattended, _ := meter.Int64ObservableGauge("canaryq.jobs.unattended",
		about("Due jobs of a queue that has no worker, or was stopped and forgotten."))

	_, _ = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		for name, v := range t.unattended {
			if v.State != "" {
				o.ObserveInt64(unattended, int64(v.Counts.Due), label("queue", name), label("cause", v.Cause))
			}
		}
		for name, q := range t.queues {
			v := q.verdict
			inQueue := label("queue", name)
			o.ObserveFloat64(lastProof, q.lastProof, inQueue)
			for _, s := range queue.States() {
				var current int64
				if s == v.State {
					current = 1
				}
				if s != queue.Stopped && s != queue.NoWorker { // No worker can report these.
					o.ObserveInt64(state, current, inQueue, label("state", s))
				}
			}
			// A worker that could not count must not report an empty queue.
			if v.State == "" || v.State == queue.Unreachable || v.State == queue.Denied {
				continue
			}
			o.ObserveInt64(due, int64(v.Counts.Due), inQueue)
			o.ObserveInt64(running, int64(v.Counts.Running), inQueue)
			o.ObserveInt64(hidden, int64(v.Counts.Hidden), inQueue)
			o.ObserveInt64(slots, int64(v.Pace.Slots), inQueue)
			o.ObserveInt64(busy, int64(v.Pace.Busy), inQueue)
			var age float64
			if !v.OldestDue.IsZero() {
				age = max(0, v.CheckedAt.Sub(v.OldestDue).Seconds())
			}
			o.ObserveFloat64(oldestDue, age, inQueue)
		}
		return nil
	}, slots, busy, unattended, state, due, running, hidden, lastProof, oldestDue)
}

func label[T ~string](name string, value T) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String(name, string(value)))
}

// ObserveUnattended takes the latest verdicts on the queues that have no worker or are stopped, by name.
func (t *Telemetry) ObserveUnattended(verdicts map[string]queue.Verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unattended = verdicts
}
