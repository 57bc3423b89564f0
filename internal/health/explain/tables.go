package explain

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

const (
	// queuesInABatch share their statements. More could outlast a statement's time limit.
	queuesInABatch = 25
	// batchesAtOnce leaves room in a small pool.
	batchesAtOnce = 3
)

// A reading is what one snapshot shows the asker of a queue. It locks no row and reads no policy.
type reading struct {
	queue.Verdict
	tally *own.Tally // Nil unless canaryq.jobs was read.
}

func (r reading) counted() bool { return r.Identity.Database != "" }

// readTables reads each adopted queue by itself, and those of canaryq.jobs together.
func readTables(ctx context.Context, db *store.DB, all []queues.Settings) (map[string]reading, error) {
	var together []queues.Settings
	var batches [][]queues.Settings
	for _, settings := range all {
		if settings.Mapping == nil {
			together = append(together, settings)
		} else {
			batches = append(batches, []queues.Settings{settings})
		}
	}
	readings := map[string]reading{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(batchesAtOnce)
	for _, batch := range slices.AppendSeq(batches, slices.Chunk(together, queuesInABatch)) {
		group.Go(func() error {
			found, err := readBatch(ctx, db, batch)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(readings, found)
			return err
		})
	}
	return readings, group.Wait()
}

func readBatch(ctx context.Context, db *store.DB, batch []queues.Settings) (map[string]reading, error) {
	readings := map[string]reading{}
	table, err := admin.ForQueue(ctx, db, batch[0].Name)
	if err != nil { // One table that the asker may not read must not hide the other queues.
		denied := queue.Verdict{State: queue.Denied, Cause: queue.PermissionDenied, Summary: err.Error()}
		for _, settings := range batch {
			readings[settings.Name] = reading{Verdict: denied}
		}
		return readings, nil
	}
	var names, counted []string
	for _, settings := range batch {
		names = append(names, settings.Name)
	}
	var snapshots map[string]health.Snapshot
	isOwn := batch[0].Mapping == nil
	if isOwn { // A failure may be the fault of one, or of their number, so each is then read alone.
		snapshots, _ = own.Snapshots(ctx, table, names)
	}
	for _, settings := range batch {
		found := reading{Verdict: judge(ctx, table, settings, snapshots[settings.Name])}
		readings[settings.Name] = found
		if isOwn && found.counted() {
			counted = append(counted, settings.Name)
		}
	}
	if len(counted) == 0 {
		return readings, nil
	}
	tallies, err := own.Tallies(ctx, table, counted)
	for name, tally := range tallies {
		readings[name] = reading{readings[name].Verdict, &tally[0]}
	}
	return readings, err
}

// judge takes a snapshot, unless it is given one.
func judge(ctx context.Context, db *store.DB, settings queues.Settings, snapshot health.Snapshot) queue.Verdict {
	e := health.Evidence{Now: time.Now().UTC(), Paused: settings.Paused, Stopped: settings.Stop != nil, Watch: settings.Watch()}
	if snapshot.Table == "" {
		observer := queues.Table(db, settings).Observer()
		var err error
		if snapshot, err = observer.Observe(ctx); err != nil {
			e.Failure = store.FailureSince(nil, err, e.Now)
			snapshot = health.Snapshot{Role: db.Role(), Table: observer.TableName()}
		}
	}
	e.Snapshot = snapshot
	return health.Judge(e)
}
