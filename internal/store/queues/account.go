package queues

import (
	"context"
	"fmt"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/adopted"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/internal/store/own"
)

// Account returns the account of the queue's jobs. A watched queue has none.
func Account(ctx context.Context, db *store.DB, queue Settings) (*observe.Observer, error) {
	switch {
	case queue.Mapping == nil:
		return own.New(db, queue.Name).Observer(), nil
	case queue.Watch():
		return nil, fmt.Errorf("queue %s only watches %s: ask the program that works it, or see `canaryq status --queue %[1]s`",
			queue.Name, queue.Mapping.Table)
	default:
		return adopted.New(db, queue.Name, queue.Revision, *queue.Mapping).Account(ctx)
	}
}

// Handled admits the kinds that some live worker handles, or all if there is no worker to ask.
func (q Settings) Handled() store.KindFilter {
	if q.AnyKind || len(q.Workers) == 0 {
		return store.KindFilter{}
	}
	return store.KindFilter{Only: true, Kinds: append([]string{}, q.Kinds...)}
}

// WorkerRoles returns the roles that were given the right to work the queue.
func WorkerRoles(ctx context.Context, db *store.DB, name string) ([]string, error) {
	return column[string](ctx, db, `SELECT worker_role FROM canaryq.mappings WHERE queue = @queue
		UNION SELECT pg_get_userbyid(grantee)::text FROM pg_class, aclexplode(relacl)
		WHERE oid = 'canaryq.workers'::regclass AND privilege_type = 'INSERT' AND grantee NOT IN (0, relowner)
			AND NOT EXISTS (SELECT FROM canaryq.mappings WHERE queue = @queue)`, store.Args{"queue": name})
}

// Served lists the queues that have a live worker.
func Served(ctx context.Context, db *store.DB) ([]string, error) {
	return column[string](ctx, db, `SELECT DISTINCT queue FROM canaryq.workers WHERE `+seenLatelySQL+` ORDER BY queue`, nil)
}
