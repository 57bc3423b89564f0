package own

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// Attend cancels the jobs that have expired, settles dependants and wakes runs, on all queues.
func Attend(ctx context.Context, db *store.DB) error { return New(db, "").Promote(ctx) }

// Promote also does what [Attend] does.
func (t *Table) Promote(ctx context.Context) error {
	since := "-infinity"
	promoted := 0
	for {
		more, unsettled := store.Settle(ctx, t.SQL.DB, t.SQL.Queue) // First, as the next link of a chain is waiting for it.
		var expired int
		crowd := promoted == store.UpkeepBatch
		args := store.Args{"limit": store.UpkeepBatch, "since": since}
		err := t.SQL.Batch(ctx, func(b *pgx.Batch) {
			t.SQL.Bind("expire jobs", nil, args).QueueRow(b, &expired)
			t.SQL.Bind("promote", crowd, args).QueueRow(b, &promoted, &since, nil)
		})
		err = cmp.Or(err, unsettled)
		if err != nil || !more && expired == 0 && promoted < store.UpkeepBatch {
			return err
		}
	}
}
