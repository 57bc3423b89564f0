package monitor

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// Glance judges a queue by one snapshot. Unlike [Prove], it locks no row and reads no policy.
func Glance(ctx context.Context, db *store.DB, settings queues.Settings) queue.Verdict {
	e := health.Evidence{Now: time.Now().UTC(), Paused: settings.Paused, Stopped: settings.Stop != nil, Watch: settings.Watch()}
	observer := queues.Table(db, settings).Observer()
	var err error
	if e.Snapshot, err = observer.Observe(ctx); err != nil {
		e.Failure, e.Snapshot = store.FailureSince(nil, err, e.Now), health.Snapshot{Role: db.Role(), Table: observer.TableName()}
	}
	return health.Judge(e)
}
