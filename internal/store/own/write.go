package own

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// inPlaceFrom is how many successes a claim needs for a statement of its own to pay.
const inPlaceFrom = 32

func (t *Table) Finish(ctx context.Context, outcomes []store.Outcome) []store.WriteResult {
	results := make([]store.WriteResult, len(outcomes))
	claims, plain := map[int64][]int{}, 0
	for i := range outcomes {
		o := &outcomes[i]
		if o.IsPlainSuccess() && o.Row.Valid {
			claims[o.Token] = append(claims[o.Token], i)
			plain++
		}
	}
	if plain > 0 && plain >= inPlaceFrom*len(claims) {
		t.finishInPlace(ctx, outcomes, claims, results)
	}
	w := &writer{Table: t}
	store.CheckedWrite(ctx, w, outcomes, results)
	for i := range results {
		results[i].Awaited = w.awaited
	}
	return results
}

// A writer records one batch of outcomes, and notes whether any job of it was part of a graph.
type writer struct {
	*Table
	awaited bool
}

// finishInPlace records the successes of each claim without searching an index,
// as their rows are where it left them. Those that a renewal has moved, those
// of a graph, and any trouble are left for the checked write that follows.
func (t *Table) finishInPlace(ctx context.Context, outcomes []store.Outcome, claims map[int64][]int, results []store.WriteResult) {
	written := make([]int, 0, len(outcomes))
	err := t.SQL.Prepared().Batch(ctx, func(b *pgx.Batch) {
		for token, positions := range claims {
			// Given strings, pgx would first fail to encode them as numbers, and word an error with all of them.
			ids, rows := make([]int64, len(positions)), make([]store.RowHint, len(positions))
			for n, i := range positions {
				ids[n], _ = strconv.ParseInt(outcomes[i].ID, 10, 64) // It came from a bigint.
				rows[n] = outcomes[i].Row
			}
			var all bool
			var some []string
			args := store.Args{"ids": ids, "rows": rows, "token": token, "count": len(positions)}
			t.SQL.Bind("write in place", nil, args).QueueEach(b, []any{&all, &some}, func() error {
				slices.Sort(some)
				for _, i := range positions {
					if _, found := slices.BinarySearch(some, outcomes[i].ID); all || found {
						written = append(written, i)
					}
				}
				return nil
			})
		}
	})
	if err != nil {
		return
	}
	for _, i := range written {
		results[i].Status = store.Recorded
	}
}

func (w *writer) Write(ctx context.Context, outcomes []store.Outcome, skipLocked bool) ([]int, error) {
	variant := struct {
		store.Ending
		SkipLocked bool
	}{outcomes[0].Ending, skipLocked}
	write := w.SQL.Prepared().Bind("write", variant, store.OutcomeArgs(outcomes))
	return store.Rows(ctx, write, func(row pgx.CollectableRow) (position int, err error) {
		var awaited bool
		err = row.Scan(&position, &awaited)
		w.awaited = w.awaited || awaited
		return position, err
	})
}

// longestForgetPause bounds the wait for a lease's row that a claim or a write holds for a moment.
const longestForgetPause = 200 * time.Millisecond

// Forget lets the jobs start that waited for these handlers to stop. A lease whose row stays locked is left to run out.
func (t *Table) Forget(ctx context.Context, leases []store.Lease) error {
	for pause := time.Millisecond; ; pause *= 2 {
		var skipped bool
		err := t.SQL.Bind("forget", nil, store.LeaseArgs(leases...)).ScanRow(ctx, &skipped, nil)
		if !skipped || pause > longestForgetPause || !wait.Sleep(ctx, pause) {
			return err
		}
	}
}
