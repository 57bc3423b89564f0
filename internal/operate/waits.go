package operate

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/wait"
)

// MostWaits is how many callers may wait for jobs at once.
const MostWaits = 1000

// A job that has just been asked for is likely to finish soon, so the looks begin quickly and slow down.
const quickestLook, slowestLook = 10 * time.Millisecond, 250 * time.Millisecond

// waits lets one query look for all of the jobs that callers wait for. No wait holds a connection.
type waits struct {
	mu      sync.Mutex
	byJob   map[string][]chan struct{}
	count   int
	closed  bool
	arrived wait.Signal
}

// Await returns when a job of canaryq.jobs has finished, the time is up or the desk closes.
func (d *Desk) Await(ctx context.Context, id string, limit time.Duration) error {
	w, finished := &d.waits, make(chan struct{}, 1)
	w.mu.Lock()
	if w.closed || w.count >= MostWaits {
		defer w.mu.Unlock()
		if w.closed {
			return nil
		}
		return Refuse(Busy, "%d callers are waiting already, which is the limit: ask again shortly, or without wait", MostWaits)
	}
	if w.byJob == nil {
		w.byJob = map[string][]chan struct{}{}
	}
	w.byJob[id], w.count = append(w.byJob[id], finished), w.count+1
	w.mu.Unlock()
	w.arrived.Notify()

	wait.For(ctx, finished, limit)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.count--
	if w.byJob[id] = slices.DeleteFunc(w.byJob[id], func(c chan struct{}) bool { return c == finished }); len(w.byJob[id]) == 0 {
		delete(w.byJob, id)
	}
	return ctx.Err()
}

func (w *waits) ids() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.byJob))
}

func (w *waits) end(ids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		for _, finished := range w.byJob[id] {
			select {
			case finished <- struct{}{}:
			default:
			}
		}
	}
}

func (d *Desk) watchWaits(ctx context.Context) {
	w := &d.waits
	for pause := quickestLook; wait.Sleep(ctx, quickestLook); pause = min(pause*3/2, slowestLook) {
		arrived, began := w.arrived.Next(), time.Now()
		ids := w.ids()
		if len(ids) == 0 {
			wait.For(ctx, arrived, time.Hour)
		} else {
			// After an error the next look tries again, and the caller's own read reports it.
			if table, err := admin.ForQueue(ctx, d.DB, ""); err == nil {
				finished, _ := admin.FinishedAmong(ctx, table, ids)
				w.end(finished)
			}
			wait.Sleep(ctx, 4*time.Since(began)) // However many come, the looks take a fifth of one connection.
			wait.For(ctx, arrived, pause)
		}
		if wait.Fired(arrived) {
			pause = quickestLook
		}
	}
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.end(w.ids())
}
