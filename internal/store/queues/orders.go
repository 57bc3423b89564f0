package queues

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// unfiltered makes a policy on these tables an error. One that hid a row would lose an order or a schedule without a word.
var unfiltered = store.TxSettings{RefusePolicies: true}

const wakeWorkersSQL = `SELECT pg_notify('canaryq', @queue)`

// A Pause is an order to claim no jobs.
type Pause struct {
	Since time.Time `json:"since"`
	By    string    `json:"paused_by"` // Empty if the order did not say.
}

// SetPaused stops or resumes claims for every worker of the queue.
func SetPaused(ctx context.Context, db *store.DB, name string, paused bool) error {
	if paused {
		return PauseAs(ctx, db, name, "")
	}
	return db.Exec(ctx, unfiltered, `WITH resumed AS (DELETE FROM canaryq.pauses WHERE queue = @queue) `+wakeWorkersSQL, store.Args{"queue": name})
}

// PauseAs pauses the queue in someone's name. One that is paused already keeps its first order.
func PauseAs(ctx context.Context, db *store.DB, name, by string) error {
	return db.Exec(ctx, unfiltered, `INSERT INTO canaryq.pauses (queue, paused_by) VALUES (@queue, @by) ON CONFLICT DO NOTHING`,
		store.Args{"queue": name, "by": store.Message(by)})
}

// A Stop says that a run of the queue's workflow has ended. No job is claimed
// until another run begins.
type Stop struct {
	Cause queue.Cause `json:"cause"`
	RunID string      `json:"run_id"`
	Since time.Time   `json:"since"`
}

// RecordStop stops claims for every worker of the queue.
func RecordStop(ctx context.Context, db *store.DB, name string, cause queue.Cause, runID string) error {
	return db.Exec(ctx, unfiltered, `INSERT INTO canaryq.stops (queue, cause, run_id) VALUES (@queue, @cause, @run)
		ON CONFLICT (queue) DO UPDATE SET cause = excluded.cause, run_id = excluded.run_id`,
		store.Args{"queue": name, "cause": string(cause), "run": runID})
}

// ClearStop lets claims go on. Given a run's id, it clears only that run's stop.
func ClearStop(ctx context.Context, db *store.DB, name, runID string) error {
	return db.Exec(ctx, unfiltered, `WITH cleared AS (DELETE FROM canaryq.stops WHERE queue = @queue AND @run::text IN ('', run_id)) `+wakeWorkersSQL,
		store.Args{"queue": name, "run": runID})
}
