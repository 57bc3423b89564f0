package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/wait"
)

// UnsettledSQL is true while canaryq.settle has work, on any queue. It reads two indexes that are otherwise empty.
const UnsettledSQL = `(EXISTS (SELECT FROM canaryq.dependencies WHERE parent_state = 'unknown') OR EXISTS (SELECT FROM canaryq.jobs
	WHERE told <> CASE WHEN state = ANY ('{done,dead,cancelled}') THEN state ELSE 'unfinished' END))`

// WakeupIsDueSQL is true while canaryq.wake has work, on any queue. Its order holds it to the index wakeups_due_anywhere.
const WakeupIsDueSQL = `coalesce((SELECT at FROM canaryq.wakeups ORDER BY at AT TIME ZONE 'UTC' LIMIT 1) <= clock_timestamp(), false)`

// longestSkip bounds the wait for rows that a claim or a write holds for a
// moment. Those held for longer are left to the next check.
const longestSkip = 50 * time.Millisecond

// Settle releases, cancels and revives the dependants of jobs whose state has changed, and wakes
// the runs whose waits are over, first those of one queue. It reports whether it stopped only to keep its transaction short.
func Settle(ctx context.Context, db *DB, queue string) (more bool, err error) {
	for pause := time.Millisecond; ; pause *= 2 {
		var dependants, runs string
		err = db.Batch(ctx, TxSettings{KeepPlans: true}, func(b *pgx.Batch) {
			db.SQL(`SELECT CASE WHEN `+UnsettledSQL+` THEN canaryq.settle() ELSE 'nothing' END`, nil).QueueRow(b, &dependants)
			db.SQL(`SELECT CASE WHEN `+WakeupIsDueSQL+` THEN canaryq.wake(@queue) ELSE 'nothing' END`, Args{"queue": queue}).QueueRow(b, &runs)
		})
		more = err == nil && (dependants == "more" || runs == "more")
		if more || dependants != "locked" && runs != "locked" || pause > longestSkip || !wait.Sleep(ctx, pause) {
			return more, err
		}
	}
}
