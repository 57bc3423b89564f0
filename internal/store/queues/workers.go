package queues

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/migrations"
	"github.com/canaryq/canaryq/queue"
)

// PresenceEvery is how often a worker calls [Present]. It counts as gone when
// it has missed two calls.
const PresenceEvery = 10 * time.Second

const (
	seenLatelySQL = `seen_at > now() - interval '25 seconds'`
	liveSQL       = `queue = @queue AND ` + seenLatelySQL
)

// Present records that a worker serves the queues, and its kinds and verdict in each.
func Present(ctx context.Context, db *store.DB, worker string, byQueue map[string]Worker) error {
	encoded, err := json.Marshal(byQueue)
	if err != nil {
		return err
	}
	return db.SQL(`
		INSERT INTO canaryq.workers (queue, name, kinds, seen_at, schema_version, verdict)
		SELECT key, @worker, kinds, now(), @version, verdict
		FROM jsonb_each(@by_queue::jsonb), jsonb_to_record(value) AS (kinds text[], verdict jsonb)
		ON CONFLICT (queue, name) DO UPDATE SET kinds = excluded.kinds, seen_at = excluded.seen_at, verdict = excluded.verdict`,
		store.Args{"worker": worker, "by_queue": store.Message(encoded), "version": migrations.Latest}).Exec(ctx)
}

// Leave records that a worker has gone.
func Leave(ctx context.Context, db *store.DB, worker string) error {
	return db.SQL(`DELETE FROM canaryq.workers WHERE name = @worker OR seen_at < now() - interval '1 hour'`,
		store.Args{"worker": worker}).Exec(ctx)
}

const verdictsSQL = `SELECT verdict FROM canaryq.workers WHERE ` + liveSQL + ` AND verdict ->> 'state' <> '' ORDER BY seen_at DESC`

// Verdicts returns what the queue's live workers last said of it, the latest first.
func Verdicts(ctx context.Context, db *store.DB, name string) ([]queue.Verdict, error) {
	return column[queue.Verdict](ctx, db, verdictsSQL, store.Args{"queue": name})
}

// TroubleEvery is how often a worker in trouble calls [Present], so that its trouble does not long outlive it.
const TroubleEvery = 2 * time.Second

const troubledPeersSQL = `
	SELECT verdict FROM canaryq.workers
	WHERE queue = @queue AND name <> @worker AND seen_at > now() - @within::interval
		AND verdict ->> 'state' NOT IN ('idle', 'working', 'paused', 'stopped')
	ORDER BY name`

// TroubledPeers returns the verdicts of the queue's other workers that are in trouble now.
func TroubledPeers(ctx context.Context, db *store.DB, name, worker string) ([]queue.Verdict, error) {
	args := store.Args{"queue": name, "worker": worker, "within": 3 * TroubleEvery}
	return column[queue.Verdict](ctx, db, troubledPeersSQL, args)
}

// VerdictsOfEach is [Verdicts] for several queues.
func VerdictsOfEach(ctx context.Context, db *store.DB, names []string) (map[string][]queue.Verdict, error) {
	return store.RowsOfEach(ctx, db.Unfiltered(verdictsSQL, nil), names, pgx.RowTo[queue.Verdict])
}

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
	return column[Worker](ctx, db, `SELECT to_jsonb(w) FROM canaryq.workers w WHERE `+liveSQL+` ORDER BY name`,
		store.Args{"queue": name})
}
