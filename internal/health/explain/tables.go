package explain

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/xslices"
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
	queues.Settings
	verdict queue.Verdict
	tally   *own.Tally // Nil unless canaryq.jobs was read.
}

func (r *reading) name() string  { return r.Name }
func (r *reading) isOwn() bool   { return r.Mapping == nil }
func (r *reading) counted() bool { return r.verdict.Identity.Database != "" }

// readTables reads each adopted queue by itself, and those of canaryq.jobs together.
func readTables(ctx context.Context, db *store.DB, all []*reading) error {
	var group errgroup.Group
	group.SetLimit(batchesAtOnce)
	for _, r := range all {
		if !r.isOwn() {
			group.Go(func() error { return readBatch(ctx, db, r) })
		}
	}
	for batch := range slices.Chunk(xslices.Filter(all, (*reading).isOwn), queuesInABatch) {
		group.Go(func() error { return readBatch(ctx, db, batch...) })
	}
	return group.Wait()
}

func readBatch(ctx context.Context, db *store.DB, batch ...*reading) error {
	table, err := admin.ForQueue(ctx, db, batch[0].Name)
	if err != nil { // One table that the asker may not read must not hide the other queues.
		for _, r := range batch {
			r.verdict = queue.Verdict{State: queue.Denied, Cause: queue.PermissionDenied, Summary: err.Error()}
		}
		return nil
	}
	var snapshots map[string]health.Snapshot
	if batch[0].isOwn() { // A failure may be the fault of one, or of their number, so each is then read alone.
		snapshots, _ = own.New(table, "").Observer().ObserveEach(ctx, xslices.Map(batch, (*reading).name))
	}
	for _, r := range batch {
		r.judge(ctx, table, snapshots[r.Name])
	}
	counted := xslices.Filter(batch, (*reading).counted)
	if len(counted) == 0 || !batch[0].isOwn() {
		return nil
	}
	tallies, err := own.Tallies(ctx, table, xslices.Map(counted, (*reading).name))
	if err != nil {
		return err
	}
	for _, r := range counted {
		r.tally = &tallies[r.Name][0]
	}
	return nil
}

// judge takes a snapshot, unless it is given one.
func (r *reading) judge(ctx context.Context, db *store.DB, snapshot health.Snapshot) {
	e := health.Evidence{Snapshot: snapshot, Now: time.Now().UTC(), Paused: r.Paused, Stopped: r.Stop != nil, Watch: r.Watch()}
	if snapshot.Table == "" {
		observer := queues.Table(db, r.Settings).Observer()
		var err error
		if e.Snapshot, err = observer.Observe(ctx); err != nil {
			e.Failure = store.FailureSince(nil, err, e.Now)
			e.Snapshot = health.Snapshot{Role: db.Role(), Table: observer.TableName()}
		}
	}
	r.verdict = new(health.Troubles).Preview(e)
}
