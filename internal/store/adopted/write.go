package adopted

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// A write is the variant of the statements in write.sql.
type write struct {
	store.Ending
	SkipLocked bool
	Deletes    bool
	Waits      bool // The row's status cannot say that it is over.
	Park       bool // The row stays marked as running while it waits.
}

func (t *Table) Finish(ctx context.Context, outcomes []store.Outcome) []store.WriteResult {
	results := t.writeAroundStalls(ctx, outcomes)
	t.losses.judge(outcomes, results)
	t.noteRefusedOutcomes(ctx, outcomes, results)
	for i := range results {
		results[i].Awaited = outcomes[i].Ending == store.Suspended
	}
	return results
}

func (w *writer) Write(ctx context.Context, outcomes []store.Outcome, skipLocked bool) ([]int, error) {
	args, ending := store.OutcomeArgs(outcomes), outcomes[0].Ending
	variant := write{
		Ending: ending, SkipLocked: skipLocked, Deletes: ending == store.Done && w.m.DeleteWhenDone,
		Waits: ending != store.Done && (ending != store.Dead || w.m.Status.Failed == ""),
		Park:  ending == store.Suspended && w.m.Status.Running != "", // No claim then has to pass over it.
	}
	run := func(name string) (written []int, err error) {
		err = w.underLayout(ctx, func(l *layout) (bool, error) {
			args["layout"] = l.signature
			statement := w.SQL.Bind(name, variant, args)
			err := w.change(ctx, outcomes, func(b *pgx.Batch) {
				store.QueueRows(b, &written, statement.SQL, statement.Args, pgx.RowTo[int])
			})
			if err != nil {
				written = nil // Rows that arrived before the commit failed do not count.
			}
			return len(written) == 0, err
		})
		return written, err
	}
	if ending == store.Done && !skipLocked {
		written, err := run("write successes")
		if err == nil || store.Classify(err).Cause != queue.WritesLost {
			return written, err
		}
	}
	written, err := run("write")
	// A unique index over waiting rows refuses a retry while a twin waits.
	if store.StateOf(err) == store.UniqueViolation && len(outcomes) == 1 && variant.Waits && w.m.Status.Running != "" {
		variant.Park = true
		return run("write")
	}
	return written, err
}
