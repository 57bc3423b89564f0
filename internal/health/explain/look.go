package explain

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/own"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

const (
	// queuesInALook share their statements. More could outlast a statement's time limit.
	queuesInALook = 25
	// looksAtOnce leaves room in a small pool.
	looksAtOnce = 3
)

// A look is what the asker finds in a queue's table now.
type look struct {
	queue.Verdict
	tally *own.Tally // Nil unless canaryq.jobs was read.
}

func (l look) counted() bool { return l.Identity.Database != "" }

// lookAt reads each adopted queue by itself, and those of canaryq.jobs together.
func lookAt(ctx context.Context, db *store.DB, all []queues.Settings) (map[string]look, error) {
	var together []queues.Settings
	var parts [][]queues.Settings
	for _, settings := range all {
		if settings.Mapping == nil {
			together = append(together, settings)
		} else {
			parts = append(parts, []queues.Settings{settings})
		}
	}
	looks := map[string]look{}
	var mu sync.Mutex
	var looking errgroup.Group
	looking.SetLimit(looksAtOnce)
	for _, part := range slices.AppendSeq(parts, slices.Chunk(together, queuesInALook)) {
		looking.Go(func() error {
			found, err := lookAtTable(ctx, db, part)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(looks, found)
			return err
		})
	}
	return looks, looking.Wait()
}

func lookAtTable(ctx context.Context, db *store.DB, part []queues.Settings) (map[string]look, error) {
	looks, first := map[string]look{}, part[0]
	table, err := admin.ForQueue(ctx, db, first.Name)
	if err != nil { // One table that the asker may not read must not hide the other queues.
		for _, settings := range part {
			looks[settings.Name] = look{Verdict: queue.Verdict{State: queue.Denied, Cause: queue.PermissionDenied, Summary: err.Error()}}
		}
		return looks, nil
	}
	if first.Mapping != nil {
		return map[string]look{first.Name: {Verdict: monitor.Glance(ctx, table, first)}}, nil
	}
	var counted []string
	for name, verdict := range monitor.GlanceAtEach(ctx, table, part) {
		if looks[name] = (look{Verdict: verdict}); looks[name].counted() {
			counted = append(counted, name)
		}
	}
	if len(counted) == 0 {
		return looks, nil
	}
	tallies, err := own.Tallies(ctx, table, counted)
	for name, tally := range tallies {
		looks[name] = look{looks[name].Verdict, &tally[0]}
	}
	return looks, err
}
