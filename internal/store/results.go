package store

import "github.com/canaryq/canaryq/internal/handlers/jobctx"

// resultBytes bounds the results that one statement writes.
const resultBytes = 8 << 20

// resultArgs returns no lists if no outcome has anything for them.
func resultArgs(outcomes []Outcome) (results, notes []string) {
	for i, outcome := range outcomes {
		if outcome.Result.JSON == nil && outcome.Result.Note == "" {
			continue
		}
		if results == nil {
			results, notes = make([]string, len(outcomes)), make([]string, len(outcomes))
		}
		results[i], notes[i] = string(outcome.Result.JSON), outcome.Result.Note
	}
	return results, notes
}

func tooLargeForOneWrite(outcomes []Outcome) bool {
	var size int
	for i := range outcomes {
		size += len(outcomes[i].Result.JSON)
	}
	return size > resultBytes
}

// withoutResult returns the outcome to try when its result may be what was
// refused, such as one with \u0000, or too long for its column. The work is done all the same.
func withoutResult(outcome Outcome, err error) (Outcome, bool) {
	state := StateOf(err)
	if outcome.Result.JSON == nil || !BadValue(err) && state != "23514" {
		return outcome, false
	}
	outcome.Result = jobctx.Dropped("PostgreSQL cannot store it (SQLSTATE %s)", state)
	return outcome, true
}
