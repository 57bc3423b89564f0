package queues

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// A Worker is one that serves a queue now.
type Worker struct {
	Name   string    `json:"name"`
	Kinds  []string  `json:"kinds"` // Nil is every kind.
	SeenAt time.Time `json:"seen_at"`
	// Verdict is empty for a worker that has just started.
	Verdict queue.Verdict `json:"verdict"`
}

// AnyKind reports whether the worker handles every kind.
func (w Worker) AnyKind() bool { return w.Kinds == nil }

// Workers lists a queue's live workers by name.
func Workers(ctx context.Context, db *store.DB, name string) ([]Worker, error) {
	return store.Collect(ctx, db, unfiltered, `SELECT to_jsonb(w) FROM canaryq.workers w WHERE `+liveSQL+` ORDER BY name`,
		store.Args{"queue": name}, rowToJSON[Worker])
}
