package observe

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// CanaryIsUnlockable reports whether the canary can be read but not locked,
// which is what a missing UPDATE policy does. It uses a transaction id.
func (o *Observer) CanaryIsUnlockable(ctx context.Context) (bool, error) {
	obstacle, err := o.tryLock(ctx, probe{Canary: true}, nil)
	return obstacle == health.Filtered, err // A locked row is a visible row.
}

// Obstacle finds out what keeps a claim from these rows.
func (o *Observer) Obstacle(ctx context.Context, ids []string) (health.Obstacle, error) {
	return o.tryLock(ctx, probe{}, store.Args{"ids": ids})
}

type probe struct{ Canary, Locks bool }

func (o *Observer) tryLock(ctx context.Context, read probe, args store.Args) (health.Obstacle, error) {
	var locked, seen int
	// Read after locking, so that a row deleted meanwhile does not look filtered.
	err := o.SQL.Batch(ctx, func(b *pgx.Batch) {
		o.SQL.Bind("probe", probe{Canary: read.Canary, Locks: true}, args).QueueRow(b, &locked)
		o.SQL.Bind("probe", read, args).QueueRow(b, &seen)
	})
	switch {
	case store.StateOf(err) == store.LockNotAvailable:
		return health.Locked, nil
	case err == nil && locked < seen:
		return health.Filtered, nil
	}
	return health.NoObstacle, err
}

// Blockers describes the oldest transactions that hold locks in the table.
// PostgreSQL does not list row locks, so these are the likely holders.
func (o *Observer) Blockers(ctx context.Context) ([]health.Blocker, error) {
	return store.Rows(ctx, o.SQL.Bind("blockers", nil, nil), pgx.RowToStructByPos[health.Blocker])
}
