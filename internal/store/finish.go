package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/internal/text"
)

const (
	maxErrorBytes = 2048
	// Older ones are dropped, or a job with endless attempts would grow without end.
	keptErrors = "99"
)

// A writer is the SQL by which one kind of table records outcomes.
type writer interface {
	// write records outcomes of one ending, and returns the positions, from 1,
	// of those that took. With skipLocked it waits for no row.
	write(ctx context.Context, outcomes []Outcome, skipLocked bool) ([]int, error)
	// fates says what became of leases, changing nothing.
	fates(ctx context.Context, leases []Lease) ([]Hold, error)
	// forget drops leases whose jobs the application has taken back.
	forget(ctx context.Context, leases []Lease) error
}

// finish is the checked write: an outcome that did not take is accounted for.
// It fills in the receipts that do not yet say Recorded.
func finish(ctx context.Context, w writer, outcomes []Outcome, receipts []Receipt) []Receipt {
	for _, ending := range []Ending{Done, Retry, Dead, Released} {
		var group []Outcome
		var positions []int
		for i, outcome := range outcomes {
			if outcome.Ending == ending && receipts[i].Fate != Recorded {
				group, positions = append(group, outcome), append(positions, i)
			}
		}
		if len(group) > 0 {
			for i, receipt := range finishGroup(ctx, w, group) {
				receipts[positions[i]] = receipt
			}
		}
	}
	return receipts
}

func finishGroup(ctx context.Context, w writer, outcomes []Outcome) []Receipt {
	missed := sight.Failure{Cause: sight.WritesLost, Detail: "the update changed no row"}
	written, err := w.write(ctx, outcomes, false)
	if stateOf(err) == lockNotAvailable {
		missed = sight.Failure{Cause: sight.RowsLocked, Detail: "another transaction holds the row"}
		written, err = w.write(ctx, outcomes, true)
	}
	if stateOf(err).aboutOneRow() && len(outcomes) > 1 {
		half := len(outcomes) / 2
		return append(finishGroup(ctx, w, outcomes[:half]), finishGroup(ctx, w, outcomes[half:])...)
	}

	receipts := make([]Receipt, len(outcomes))
	for _, position := range written {
		receipts[position-1].Fate = Recorded
	}
	if err == nil && len(written) < len(outcomes) {
		err = accountFor(ctx, w, outcomes, receipts, &missed)
	}
	if err != nil {
		failure := Classify(err)
		alone := stateOf(err).aboutOneRow() && failure.Cause != sight.WritesLost
		for i := range receipts {
			if receipts[i].Fate != Recorded {
				receipts[i] = Receipt{Failure: &failure, Alone: alone}
			}
		}
	}
	return receipts
}

// accountFor fills in the receipts of the outcomes that were not written.
func accountFor(ctx context.Context, w writer, outcomes []Outcome, receipts []Receipt, missed *sight.Failure) error {
	var leases, cancelled []Lease
	var open []*Receipt
	for i := range receipts {
		if receipts[i].Fate != Recorded {
			leases, open = append(leases, outcomes[i].Lease), append(open, &receipts[i])
		}
	}
	holds, err := w.fates(ctx, leases)
	if err != nil {
		return err
	}
	hidden := sight.Failure{Cause: sight.WritesLost, Detail: "the row can no longer be seen"}
	for i, hold := range holds {
		open[i].Fate = hold.Fate
		switch hold.Fate {
		case Held:
			open[i].Failure, open[i].Alone = missed, missed.Cause == sight.RowsLocked
		case Hidden:
			open[i].Failure = &hidden
		case Cancelled:
			cancelled = append(cancelled, leases[i])
		case Recorded, Lost:
		}
	}
	if len(cancelled) == 0 {
		return nil
	}
	return w.forget(ctx, cancelled)
}

// outcomesSQL is the relation that outcomeArgs fills.
const outcomesSQL = `unnest(@ids::text[], @tokens::bigint[], @delays::bigint[], @errors::text[])
	WITH ORDINALITY AS cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_position)`

// leasesSQL is the relation that leaseArgs fills.
const leasesSQL = `unnest(@ids::text[], @tokens::bigint[]) WITH ORDINALITY AS cq_lease (cq_id, cq_token, cq_position)`

const retryAtSQL = `(now() + cq_delay * interval '1 millisecond')`

func leaseArgs(queue string, leases []Lease) pgx.NamedArgs {
	ids, tokens := make([]string, len(leases)), make([]int64, len(leases))
	for i, lease := range leases {
		ids[i], tokens[i] = lease.ID, lease.Token
	}
	return pgx.NamedArgs{"queue": queue, "ids": ids, "tokens": tokens}
}

func outcomeArgs(queue string, outcomes []Outcome) pgx.NamedArgs {
	leases := make([]Lease, len(outcomes))
	var delays []int64
	var errors []string
	for i, outcome := range outcomes {
		leases[i] = outcome.Lease
		if outcome.Ending != Done {
			delays = append(delays, outcome.Delay.Milliseconds())
			errors = append(errors, text.Trim(outcome.Error, maxErrorBytes))
		}
	}
	args := leaseArgs(queue, leases)
	args["delays"], args["errors"] = delays, errors
	return args
}

// addErrorSQL appends the outcome's error to a job's list of them.
func addErrorSQL(list, attempt string) string {
	return `CASE WHEN jsonb_array_length(` + list + `) > ` + keptErrors + ` THEN ` + list + ` - 0 ELSE coalesce(` + list + `, '[]') END
		|| jsonb_build_object('attempt', ` + attempt + `, 'at', now(), 'error', cq_error)`
}

// holdSQL is the row that scanHolds reads: a row's fate, or NULL if it is out
// of sight, and when its lease ends.
func holdSQL(fate, leaseUntil string) string {
	return `SELECT cq_position, ` + fate + `, coalesce((extract(epoch FROM ` + leaseUntil + ` - now()) * 1000)::bigint, 0)`
}

// readHolds runs a holdSQL statement, after renewSQL if there is one, and asks
// the census whether the rows out of sight are hidden or deleted.
func readHolds(ctx context.Context, eyes Eyes, leases []Lease, length time.Duration, renewSQL, sql string) ([]Hold, error) {
	args := leaseArgs(eyes.queue, leases)
	args["length"] = length
	args["held"], args["lost"], args["cancelled"] = int(Held), int(Lost), int(Cancelled)
	var rows []struct {
		Position  int
		Fate      *int
		Remaining int64
	}
	err := eyes.db.pinned(ctx, eyes.pins, func(b *pgx.Batch) {
		if renewSQL != "" {
			b.Queue(renewSQL, args)
		}
		queueRows(b, &rows, sql, args, pgx.RowToStructByPos)
	})
	if err != nil {
		return nil, err
	}
	holds := make([]Hold, len(leases))
	var unseen []string
	for _, row := range rows {
		hold := Hold{Fate: Hidden, Remaining: time.Duration(row.Remaining) * time.Millisecond}
		if row.Fate != nil {
			hold.Fate = Fate(*row.Fate)
		} else {
			unseen = append(unseen, leases[row.Position-1].ID)
		}
		holds[row.Position-1] = hold
	}
	if len(unseen) == 0 {
		return holds, nil
	}
	hidden, err := eyes.anyHidden(ctx, unseen)
	for i := range holds {
		if holds[i].Fate == Hidden && !hidden {
			holds[i].Fate = Cancelled
		}
	}
	return holds, err
}
