package observe

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// CanaryIsUnlockable reports whether the canary can be read but not locked,
// which is what a missing UPDATE policy does. It uses a transaction id.
func (o Observer) CanaryIsUnlockable(ctx context.Context) (bool, error) {
	obstacle, err := o.tryLock(ctx, o.Census.Canary, nil, "KEY SHARE")
	return obstacle == health.Filtered, err // A locked row is a visible row.
}

// Obstacle finds out what keeps a claim from these rows.
func (o Observer) Obstacle(ctx context.Context, ids []string) (health.Obstacle, error) {
	return o.tryLock(ctx, o.Census.ID+" = ANY (@ids::text[]::"+o.Census.IDType+"[])", ids, "NO KEY UPDATE")
}

func (o Observer) tryLock(ctx context.Context, predicate string, ids []string, strength string) (health.Obstacle, error) {
	rows := "SELECT FROM " + o.Census.Table.SQL() + " WHERE " + predicate
	args := store.Args{"ids": ids}
	var counts [2][]int
	// Read after locking, so that a row deleted meanwhile does not look filtered.
	err := o.DB.Batch(ctx, o.Settings, func(b *pgx.Batch) {
		store.QueueRows(b, &counts[0], "SELECT count(*) FROM ("+rows+" FOR "+strength+" NOWAIT) cq_locked", args, pgx.RowTo[int])
		store.QueueRows(b, &counts[1], "SELECT count(*) FROM ("+rows+") cq_read", args, pgx.RowTo[int])
	})
	switch {
	case store.StateOf(err) == store.LockNotAvailable:
		return health.Locked, nil
	case err == nil && counts[0][0] < counts[1][0]:
		return health.Filtered, nil
	}
	return health.NoObstacle, err
}
