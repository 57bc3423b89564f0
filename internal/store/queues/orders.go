package queues

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// Resume ends a pause, for every worker of the queue.
func Resume(ctx context.Context, db *store.DB, name string) error {
	const sql = `WITH resumed AS (DELETE FROM canaryq.pauses WHERE queue = @queue) SELECT pg_notify('canaryq', @queue)`
	return db.Unfiltered(sql, store.Args{"queue": name}).Exec(ctx)
}

// PauseAs pauses the queue in someone's name. One that is paused already keeps its first order.
func PauseAs(ctx context.Context, db *store.DB, name, by string) error {
	return db.Unfiltered(`INSERT INTO canaryq.pauses (queue, paused_by) VALUES (@queue, @by) ON CONFLICT DO NOTHING`,
		store.Args{"queue": name, "by": store.Message(by)}).Exec(ctx)
}

// A Stop keeps claims from a queue until it is started again.
type Stop struct {
	Cause queue.Cause `json:"cause"`
	// RunID is the run of the queue's workflow that has ended with it. It is empty while that is yet to happen.
	RunID string    `json:"run_id"`
	Since time.Time `json:"since"`
}

const askToStopSQL = `
	INSERT INTO canaryq.stops AS s (queue, cause) VALUES (@queue, @cause)
	ON CONFLICT (queue) DO UPDATE SET cause = excluded.cause, run_id = '',
		since = CASE WHEN s.cause = excluded.cause THEN s.since ELSE now() END`

// AskToStop stops claims for every worker of the queue. The workers then end its workflow.
func AskToStop(ctx context.Context, db *store.DB, name string) error {
	return db.Unfiltered(askToStopSQL, store.Args{"queue": name, "cause": string(queue.StopAsked)}).Exec(ctx)
}

// A stop that was asked for keeps its cause, however the run ended.
const recordStopSQL = `
	INSERT INTO canaryq.stops AS s (queue, cause, run_id) VALUES (@queue, @cause, @run)
	ON CONFLICT (queue) DO UPDATE SET run_id = excluded.run_id,
		cause = CASE WHEN s.run_id IN ('', excluded.run_id) THEN s.cause ELSE excluded.cause END`

// RecordStop stops claims for every worker of the queue, because a run of its workflow has ended.
func RecordStop(ctx context.Context, db *store.DB, name string, cause queue.Cause, runID string) error {
	return db.Unfiltered(recordStopSQL, store.Args{"queue": name, "cause": string(cause), "run": runID}).Exec(ctx)
}

// ClearStop lets claims go on. With a run's id, it takes back only the stop of that run.
func ClearStop(ctx context.Context, db *store.DB, name, runID string) error {
	return db.Unfiltered(`WITH cleared AS (DELETE FROM canaryq.stops WHERE queue = @queue AND @run::text IN ('', run_id))
		SELECT pg_notify('canaryq', @queue)`, store.Args{"queue": name, "run": runID}).Exec(ctx)
}
