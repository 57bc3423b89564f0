package monitor

import "time"

const (
	pollEvery = time.Second
	// A slow poll, as on a table with no index, is followed by a rest this many
	// times as long, so that checks never load the database.
	restFactor  = 20
	longestRest = time.Minute
)

// A pace is how long to rest between polls.
type pace struct{ took, rest time.Duration }

// after takes in how long a poll took. One slow poll may be chance, and the rest
// at most doubles, so a slow moment does not put off the checks for a minute.
func (p pace) after(took time.Duration) pace {
	return pace{took: took, rest: min(restFactor*min(p.took, took), 2*max(p.rest, pollEvery), longestRest)}
}
