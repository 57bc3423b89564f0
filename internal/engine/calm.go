package engine

import (
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
)

const (
	// More than fewJobs in a minute, or due at once, are many. They count as many for manyFor.
	fewJobs = 10
	manyFor = 5 * time.Minute
	// A run is quick if it is shorter than quickRun. The first run says which the jobs are, and runsToProve in a row can change that.
	quickRun    = time.Second
	runsToProve = 3
)

// calm judges whether a queue's jobs are slow and few, so that a step in Temporal for each costs next to nothing.
// The zero value is calm.
type calm struct {
	claims    []time.Time // Of the latest jobs, oldest first.
	manyUntil time.Time
	quick     bool // It does not wear off, or a trickle of quick jobs would keep coming back to the loop.
	judged    bool // A run has spoken for or against quick.
	contrary  int  // Runs in a row that spoke against it.
}

func (c *calm) holds(now time.Time) bool { return !c.quick && !now.Before(c.manyUntil) }

func (c *calm) noteDue(jobs int, now time.Time) {
	if jobs > fewJobs {
		c.manyUntil = now.Add(manyFor)
	}
}

func (c *calm) noteClaim(jobs int, now time.Time) {
	c.claims = slices.DeleteFunc(c.claims, func(at time.Time) bool { return now.Sub(at) >= time.Minute })
	c.noteDue(len(c.claims)+jobs, now)
	for range min(jobs, fewJobs) {
		c.claims = append(c.claims, now)
	}
	c.claims = c.claims[max(len(c.claims)-fewJobs, 0):]
}

func (c *calm) noteRun(outcome rules.Outcome, took time.Duration) {
	quick := took < quickRun
	if quick && outcome != rules.Done && outcome != rules.Snoozed {
		return // A slow job can fail fast, and that is when a person wants to see it.
	}
	c.contrary++
	if quick == c.quick || !c.judged || c.contrary == runsToProve {
		c.quick, c.contrary = quick, 0
	}
	c.judged = true
}
