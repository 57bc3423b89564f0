package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/canaryq/canaryq/queue"
)

// ObserveUnattended takes the latest verdicts on the queues that have no worker or are stopped, by name.
func (t *Telemetry) ObserveUnattended(verdicts map[string]queue.Verdict) {
	t.instruments.unattendedVerdicts.Store(&verdicts)
}

func (m *instruments) reportUnattended(o metric.Observer) {
	verdicts := m.unattendedVerdicts.Load()
	if verdicts == nil {
		return
	}
	for name, verdict := range *verdicts {
		if verdict.State != "" {
			o.ObserveInt64(m.unattended, int64(verdict.Counts.Due),
				metric.WithAttributes(attribute.String("queue", name), attribute.String("cause", string(verdict.Cause))))
		}
	}
}
