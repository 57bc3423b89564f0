package own

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// Queues lists the queues that have jobs.
func Queues(ctx context.Context, db *store.DB) ([]string, error) {
	return store.Rows(ctx, statements(db, "").Bind("queues", indexedStates, nil), pgx.RowTo[string])
}

// Wanting lists the queues that have a job for a worker to run, or to take over.
func Wanting(ctx context.Context, db *store.DB, except []string) ([]string, error) {
	readyToRunning := indexedStates[:3]
	return store.Rows(ctx, statements(db, "").Bind("wanting", readyToRunning, store.Args{"except": except}), pgx.RowTo[string])
}

// QueueOf returns the queue of the job with this id, or "" if the role sees none.
func QueueOf(ctx context.Context, db *store.DB, id int64) (name string, err error) {
	err = db.SQL(`SELECT coalesce((SELECT queue FROM canaryq.jobs WHERE id = @id AND id <> 0), '')`,
		store.Args{"id": id}).ScanRow(ctx, &name)
	return name, err
}

// A Tally counts a queue's jobs that need no worker now, up to [queue.CountLimit] each.
type Tally struct{ Waiting, Scheduled, Done, Dead int }

// Tallies counts each queue's jobs that a check does not.
func Tallies(ctx context.Context, db *store.DB, names []string) (map[string][]Tally, error) {
	tally := statements(db, "").Bind("tally", nil, store.Args{"limit": queue.CountLimit})
	return store.RowsOfEach(ctx, tally, names, pgx.RowToStructByPos[Tally])
}
