package store

import (
	"context"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

const maxErrorBytes = 2048

// A Writer is the SQL by which one kind of table records outcomes.
type Writer interface {
	Table
	// Write records outcomes of one ending, and returns the positions, from 1,
	// of those that took. With skipLocked it waits for no row.
	Write(ctx context.Context, outcomes []Outcome, skipLocked bool) ([]int, error)
	// Forget drops leases whose jobs were taken back, now that their handlers have stopped.
	Forget(ctx context.Context, leases []Lease) error
}

// CheckedWrite is the checked write: an outcome that did not take is accounted for.
// It fills in the results that do not yet say Recorded.
func CheckedWrite(ctx context.Context, w Writer, outcomes []Outcome, results []WriteResult) []WriteResult {
	for _, ending := range []Ending{Done, Retry, Dead, Released, Later, Suspended} {
		var group []Outcome
		var positions []int
		for i, outcome := range outcomes {
			if outcome.Ending == ending && results[i].Status != Recorded {
				group = append(group, outcome)
				positions = append(positions, i)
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
	bare, worthTrying := withoutResult(outcomes[0], err)
	if worthTrying {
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
		outcome := outcomes[missing[i]]
		isAlive := outcome.Rescue && renewal.Status != Lost && renewal.Status != Resting && renewal.Remaining > 0
		if isAlive || outcome.ByCallback && renewal.Status == Held && wasAnswered(ctx, w, outcome.ID) {
			result.Status = Held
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
		case Recorded, Lost, Resting:
		}
	}
	if len(cancelled) == 0 {
		return nil
	}
	return w.Forget(ctx, cancelled)
}

func wasAnswered(ctx context.Context, w Writer, id string) bool {
	_, open, err := w.Callbacks().Open(ctx, id)
	return err == nil && !open
}

// OutcomeArgs fills the template "given outcomes", for outcomes of one ending. Successes leave most of its lists empty.
func OutcomeArgs(outcomes []Outcome) Args {
	leases := make([]Lease, len(outcomes))
	var delays []int64
	var errors Messages
	var setbacks, whys []string
	var neverBegan, rescues, byCallback []bool
	for i, outcome := range outcomes {
		leases[i] = outcome.Lease
		byCallback = append(byCallback, outcome.ByCallback)
		if outcome.Ending == Done {
			continue
		}
		if outcome.Ending == Dead { // If it is revived, it begins with a clean record.
			outcome.Setbacks = Setbacks{}
		}
		delays = append(delays, outcome.Delay.Milliseconds())
		errors = append(errors, text.Trim(outcome.Error, maxErrorBytes))
		setbacks = append(setbacks, outcome.Setbacks.text())
		whys = append(whys, outcome.Why)
		neverBegan = append(neverBegan, outcome.NeverBegan)
		rescues = append(rescues, outcome.Rescue)
	}
	args := LeaseArgs(leases...)
	args["delays"], args["errors"], args["setbacks"] = delays, errors, setbacks
	args["never_began"], args["rescues"], args["by_callback"] = neverBegan, rescues, byCallback
	args["whys"] = whys
	args["results"], args["notes"] = resultArgs(outcomes)
	return args
}
