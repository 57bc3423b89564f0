package monitor

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// GlanceAtEach is [Glance] for several queues of canaryq.jobs, at little more than the cost of counting their jobs.
func GlanceAtEach(ctx context.Context, db *store.DB, all []queues.Settings) map[string]queue.Verdict {
	names := make([]string, len(all))
	for i, settings := range all {
		names[i] = settings.Name
	}
	snapshots, err := own.Snapshots(ctx, db, names)
	verdicts := map[string]queue.Verdict{}
	for _, settings := range all {
		if err != nil { // It may be the fault of one, or of their number.
			verdicts[settings.Name] = Glance(ctx, db, settings)
			continue
		}
		verdicts[settings.Name] = health.Judge(health.Evidence{
			Now: time.Now().UTC(), Paused: settings.Paused, Stopped: settings.Stop != nil, Snapshot: snapshots[settings.Name],
		})
	}
	return verdicts
}
