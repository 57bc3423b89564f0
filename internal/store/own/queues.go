package own

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/observe"
	"github.com/canaryq/canaryq/queue"
)

const failedSQL = `state IN ('dead', 'cancelled')`

// indexedStates has every job, in the predicates of indexes that begin with the queue.
func indexedStates() []string {
	return []string{readySQL, `state = 'waiting'`, `state = 'scheduled'`, `state = 'running'`, `state = 'done'`, failedSQL}
}

// queuesSQL lists the queues that have jobs in these states, each the predicate of
// an index that begins with the queue. It skips from queue to queue, however many jobs each has.
func queuesSQL(states ...string) string {
	lists := make([]string, len(states))
	for i, state := range states {
		next := `(SELECT queue FROM canaryq.jobs WHERE ` + state + ` AND queue > found.name ORDER BY queue LIMIT 1)`
		lists[i] = `(WITH RECURSIVE found (name) AS (SELECT '' COLLATE "C" UNION ALL SELECT ` + next + ` FROM found WHERE name IS NOT NULL)
			SELECT name FROM found WHERE name <> '')`
	}
	return strings.Join(lists, " UNION ")
}

// Queues lists the queues that have jobs.
func Queues(ctx context.Context, db *store.DB) ([]string, error) {
	return store.Collect(ctx, db, store.TxSettings{},
		queuesSQL(indexedStates()...), nil, pgx.RowTo[string])
}

// A Tally counts a queue's jobs that need no worker now, up to [queue.CountLimit] each.
type Tally struct{ Waiting, Scheduled, Done, Dead int }

// Tallies counts each queue's jobs that a check does not.
func Tallies(ctx context.Context, db *store.DB, names []string) (map[string][]Tally, error) {
	count := func(where string) string {
		return observe.CountSQL("canaryq.jobs", []string{"queue = @queue AND " + where}, "@limit")
	}
	return store.CollectOfEach(ctx, db, store.TxSettings{},
		`SELECT `+count(`state = 'waiting'`)+`, `+count(`state = 'scheduled' AND run_at > now()`)+`, `+count(`state = 'done'`)+`, `+count(`state = 'dead'`),
		store.Args{"queues": names, "limit": queue.CountLimit}, pgx.RowToStructByPos[Tally])
}

// Snapshots observes many queues at once. Each head has the jobs that a limit holds too.
func Snapshots(ctx context.Context, db *store.DB, names []string) (map[string]health.Snapshot, error) {
	return New(db, "").observer().ObserveEach(ctx, names)
}
