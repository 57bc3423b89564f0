package queues

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// KeepTotals is how long a [Total] stays.
const KeepTotals = 25 * time.Hour

// A Total is what happened in a queue in one minute, or in a run of them.
type Total struct {
	Queue  string    `json:"queue"`
	From   time.Time `json:"minute"`
	Done   int       `json:"done"`
	Failed int       `json:"failed"` // Attempts, whether or not their jobs are retried.
	Direct int       `json:"direct"` // Attempts that began without passing through the queue's loop.
	// Waited is how long the oldest due job had waited, at worst.
	Waited time.Duration `json:"waited"`
}

// AddTotals adds one worker's share to the totals, and removes the old ones of the same queues.
func AddTotals(ctx context.Context, db *store.DB, totals []Total) error {
	encoded, err := json.Marshal(totals)
	if err != nil {
		return err
	}
	const given = `jsonb_to_recordset(@totals::jsonb)
		AS given (queue text, minute timestamptz, done bigint, failed bigint, direct bigint, waited bigint)`
	args := store.Args{"totals": string(encoded), "keep": KeepTotals}
	return db.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
		// The order keeps two workers from deadlocking.
		b.Queue(`INSERT INTO canaryq.totals AS t (queue, minute, done, failed, direct, waited_ms)
			SELECT queue, minute, done, failed, direct, waited / 1000000 FROM `+given+` ORDER BY queue, minute
			ON CONFLICT (queue, minute) DO UPDATE SET done = t.done + excluded.done, failed = t.failed + excluded.failed,
				direct = t.direct + excluded.direct, waited_ms = greatest(t.waited_ms, excluded.waited_ms)`, args)
		b.Queue(`DELETE FROM canaryq.totals WHERE ctid = ANY (ARRAY(SELECT ctid FROM canaryq.totals
			WHERE queue = ANY (ARRAY(SELECT queue FROM `+given+`)) AND minute < now() - @keep::interval FOR UPDATE SKIP LOCKED))`, args)
	})
}

// Totals sums the minutes of these queues into steps, counted from a time. Steps in which nothing happened are left out.
func Totals(ctx context.Context, db *store.DB, names []string, from time.Time, step time.Duration) ([]Total, error) {
	return store.Rows(ctx, db.Unfiltered(`
		SELECT queue, date_bin(@step::interval, minute, @from::timestamptz),
			sum(done)::bigint, sum(failed)::bigint, sum(direct)::bigint, max(waited_ms) * interval '1 ms'
		FROM canaryq.totals WHERE queue = ANY (@names::text[]) AND minute >= @from GROUP BY 1, 2`,
		store.Args{"names": names, "from": from, "step": step}), pgx.RowToStructByPos[Total])
}

// A DirectMark is how far [DirectSince] has counted: Count attempts in the minutes since From.
// From lies an hour back, because a worker may add to a minute well after it has passed.
type DirectMark struct {
	From  time.Time `json:"from"`
	Count int       `json:"count"`
}

// DirectSince returns how many attempts all workers have run directly since a mark, and the next mark. A zero mark counts none.
func DirectSince(ctx context.Context, db *store.DB, queue string, mark DirectMark) (direct int, next DirectMark, err error) {
	var sum int
	err = db.Unfiltered(`
		SELECT coalesce(sum(direct) FILTER (WHERE minute >= @from), 0)::bigint,
			now() - interval '1 hour', coalesce(sum(direct) FILTER (WHERE minute >= now() - interval '1 hour'), 0)::bigint
		FROM canaryq.totals WHERE queue = @queue AND minute >= least(@from, now() - interval '1 hour')`,
		store.Args{"queue": queue, "from": mark.From}).ScanRow(ctx, &sum, &next.From, &next.Count)
	if err != nil {
		return 0, mark, err
	}
	if mark.From.IsZero() {
		return 0, next, nil
	}
	return max(sum-mark.Count, 0), next, nil // The minutes of a very old mark have been removed.
}
