package queues

import (
	"context"
	"encoding/json"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// Registered returns the identity that the queue's table had when it last ran
// under a Temporal address and namespace. It is zero if it never has.
func Registered(ctx context.Context, db *store.DB, name, temporal string) (queue.Identity, error) {
	found, err := column[queue.Identity](ctx, db, `SELECT identity FROM canaryq.registrations WHERE queue = @queue AND temporal = @temporal`,
		store.Args{"queue": name, "temporal": temporal})
	if len(found) == 0 {
		return queue.Identity{}, err
	}
	return found[0], nil
}

// Register records the identity for [Registered].
func Register(ctx context.Context, db *store.DB, name, temporal string, identity queue.Identity) error {
	encoded, err := json.Marshal(identity)
	if err != nil {
		return err
	}
	return db.Unfiltered(`INSERT INTO canaryq.registrations (queue, temporal, identity) VALUES (@queue, @temporal, @identity::jsonb)
		ON CONFLICT (queue, temporal) DO UPDATE SET identity = excluded.identity`,
		store.Args{"queue": name, "temporal": temporal, "identity": string(encoded)}).Exec(ctx)
}
