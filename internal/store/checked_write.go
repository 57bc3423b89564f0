package store

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

const (
	maxErrorBytes = 2048
	// Older ones are dropped, or a job with endless attempts would grow without end.
	keptErrors = "99"
)

// A Writer is the SQL by which one kind of table records outcomes.
type Writer interface {
	CallbackTable
	// Write records outcomes of one ending, and returns the positions, from 1,
	// of those that took. With skipLocked it waits for no row.
	Write(ctx context.Context, outcomes []Outcome, skipLocked bool) ([]int, error)
	// Forget drops leases whose jobs the application has taken back.
	Forget(ctx context.Context, leases []Lease) error
}

// CheckedWrite is the checked write: an outcome that did not take is accounted for.
// It fills in the results that do not yet say Recorded.
func CheckedWrite(ctx context.Context, w Writer, outcomes []Outcome, results []WriteResult) []WriteResult {
	for _, ending := range []Ending{Done, Retry, Dead, Released, Later} {
		var group []Outcome
		var positions []int
		for i, outcome := range outcomes {
			if outcome.Ending == ending && results[i].Status != Recorded {
				group, positions = append(group, outcome), append(positions, i)
			}
		}
		if len(group) > 0 {
			for i, result := range finishGroup(ctx, w, group) {
				results[positions[i]] = result
			}
		}
	}
	return results
}

func finishGroup(ctx context.Context, w Writer, outcomes []Outcome) []WriteResult {
	inHalves := func() []WriteResult {
		half := len(outcomes) / 2
		return append(finishGroup(ctx, w, outcomes[:half]), finishGroup(ctx, w, outcomes[half:])...)
	}
	if len(outcomes) > 1 && tooLargeForOneWrite(outcomes) {
		return inHalves()
	}
	missed := health.Failure{Cause: queue.WritesLost, Detail: "the update changed no row"}
	write := w.Write
	if outcomes[0].Ending == Later {
		write = w.Callbacks().HandOver
	}
	written, err := write(ctx, outcomes, false)
	if StateOf(err) == LockNotAvailable {
		missed = health.Failure{Cause: queue.RowsLocked, Detail: "another transaction holds the row"}
		written, err = write(ctx, outcomes, true)
	}
	if AboutOneRow(err) && len(outcomes) > 1 {
		return inHalves()
	}
	if bare, worthTrying := withoutResult(outcomes[0], err); worthTrying {
		return finishGroup(ctx, w, []Outcome{bare})
	}

	results := make([]WriteResult, len(outcomes))
	for _, position := range written {
		results[position-1] = WriteResult{Status: Recorded, Note: outcomes[position-1].Result.Note}
	}
	if err == nil && len(written) < len(outcomes) {
		err = accountFor(ctx, w, outcomes, results, &missed)
	}
	if err != nil {
		failure := Classify(err)
		alone := AboutOneRow(err) && failure.Cause != queue.WritesLost
		for i := range results {
			if results[i].Status != Recorded {
				results[i] = WriteResult{Failure: &failure, Alone: alone}
			}
		}
	}
	return results
}

// accountFor fills in the results of the outcomes that were not written.
func accountFor(ctx context.Context, w Writer, outcomes []Outcome, results []WriteResult, missed *health.Failure) error {
	var leases, cancelled []Lease
	var missing []int
	for i := range results {
		if results[i].Status != Recorded {
			leases = append(leases, outcomes[i].Lease)
			missing = append(missing, i)
		}
	}
	renewals, err := w.Statuses(ctx, leases)
	if err != nil {
		return err
	}
	hidden := health.Failure{Cause: queue.WritesLost, Detail: "the row can no longer be seen"}
	for i, renewal := range renewals {
		result := &results[missing[i]]
		if outcomes[missing[i]].Rescue && renewal.Status != Lost && renewal.Remaining > 0 {
			result.Status = Held // Its worker is alive after all.
			continue
		}
		result.Status = renewal.Status
		switch renewal.Status {
		case Held:
			result.Failure, result.Alone = missed, missed.Cause == queue.RowsLocked
		case Hidden:
			result.Failure = &hidden
		case Cancelled:
			cancelled = append(cancelled, leases[i])
		case Recorded, Lost:
		}
	}
	if len(cancelled) == 0 {
		return nil
	}
	return w.Forget(ctx, cancelled)
}

// OutcomesSQL is the relation that OutcomeArgs fills.
const OutcomesSQL = `unnest(@ids::text[], @tokens::bigint[], @delays::bigint[], @errors::text[])
	WITH ORDINALITY AS cq_outcome (cq_id, cq_token, cq_delay, cq_error, cq_position)`

// LeasesSQL is the relation that LeaseArgs fills.
const LeasesSQL = `unnest(@ids::text[], @tokens::bigint[]) WITH ORDINALITY AS cq_lease (cq_id, cq_token, cq_position)`

// Joinable returns [OutcomesSQL] or [LeasesSQL] for a join with a table of canaryq's.
// Under a policy, PostgreSQL searches no index by a join's condition that has a cast.
func Joinable(table, relation string) string {
	if table == "canaryq.jobs" {
		return strings.Replace(relation, "@ids::text[]", "@ids::text[]::bigint[]", 1)
	}
	return relation
}

// MayEndSQL keeps a rescue from ending a lease that has been renewed since it was found expired.
const MayEndSQL = `((@rescues::boolean[])[cq_position] AND lease_until > now()) IS NOT TRUE`

const RetryAtSQL = `(now() + cq_delay * interval '1 millisecond')`

func LeaseArgs(queue string, leases []Lease) Args {
	ids, tokens := make([]string, len(leases)), make([]int64, len(leases))
	for i, lease := range leases {
		ids[i], tokens[i] = lease.ID, lease.Token
	}
	return Args{"queue": queue, "ids": ids, "tokens": tokens}
}

func OutcomeArgs(queue string, outcomes []Outcome) Args {
	leases := make([]Lease, len(outcomes))
	var delays []int64
	var errors Messages
	var setbacks []string
	var charges []int
	var neverBegan, rescues []bool
	for i, outcome := range outcomes {
		leases[i] = outcome.Lease
		if outcome.Ending != Done {
			delays = append(delays, outcome.Delay.Milliseconds())
			errors = append(errors, text.Trim(outcome.Error, maxErrorBytes))
			if outcome.Ending == Dead { // If it is revived, it begins with a clean record.
				outcome.Setbacks = Setbacks{}
			}
			setbacks, charges = append(setbacks, outcome.Setbacks.text()), append(charges, outcome.Charge)
			neverBegan = append(neverBegan, outcome.NeverBegan)
			rescues = append(rescues, outcome.Rescue)
		}
	}
	args := LeaseArgs(queue, leases)
	args["delays"], args["errors"] = delays, errors
	args["setbacks"], args["charges"], args["never_began"] = setbacks, charges, neverBegan
	args["rescues"] = rescues
	args["results"], args["notes"] = resultArgs(outcomes)
	return args
}

// AddErrorSQL appends the outcome's error to a job's list of them.
func AddErrorSQL(list, attempt string) string {
	return `CASE WHEN jsonb_array_length(` + list + `) > ` + keptErrors + ` THEN ` + list + ` - 0 ELSE coalesce(` + list + `, '[]') END
		|| jsonb_build_object('attempt', ` + attempt + `, 'at', now(), 'error', cq_error)`
}

// RenewalSQL is the row that ReadRenewals reads: a row's status, or NULL if it is out
// of sight, and when its lease ends.
func RenewalSQL(status, leaseUntil string) string {
	return `SELECT cq_position, ` + status + `, coalesce((extract(epoch FROM ` + leaseUntil + ` - now()) * 1000)::bigint, 0)`
}

// ReadRenewals runs a RenewalSQL statement, after renewSQL if there is one, and asks
// the census whether the rows out of sight are hidden or deleted.
func ReadRenewals(ctx context.Context, db *DB, settings TxSettings, observer Observer, name string, leases []Lease, length time.Duration, renewSQL, sql string) ([]Renewal, error) {
	args := LeaseArgs(name, leases)
	args["length"] = length
	args["held"], args["lost"], args["cancelled"] = int(Held), int(Lost), int(Cancelled)
	var rows []struct {
		Position  int
		Status    *int
		Remaining int64
	}
	err := db.Batch(ctx, settings, func(b *pgx.Batch) {
		if renewSQL != "" {
			b.Queue(renewSQL, args)
		}
		QueueRows(b, &rows, sql, args, pgx.RowToStructByPos)
	})
	if err != nil {
		return nil, err
	}
	renewals := make([]Renewal, len(leases))
	var unseen []string
	for _, row := range rows {
		renewal := Renewal{Status: Hidden, Remaining: time.Duration(row.Remaining) * time.Millisecond}
		if row.Status != nil {
			renewal.Status = LeaseStatus(*row.Status)
		} else {
			unseen = append(unseen, leases[row.Position-1].ID)
		}
		renewals[row.Position-1] = renewal
	}
	if len(unseen) == 0 {
		return renewals, nil
	}
	hidden, err := observer.AnyHidden(ctx, unseen)
	for i := range renewals {
		if renewals[i].Status == Hidden && !hidden {
			renewals[i].Status = Cancelled
		}
	}
	return renewals, err
}
