package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// failingChecks find jobs that run and never succeed.
var failingChecks = []check{checkFailing}

type failingFacts struct {
	Successes []Success // Read only while some attempts fail or take long.
}

// A Success sums up a kind's latest finished jobs, on any worker.
type Success struct {
	Kind    string
	Ago     time.Duration // Since the last one.
	Longest time.Duration
	// AfterDeath is how many of the Done jobs directly followed a dead one. As a share of
	// Done it estimates how many jobs usually die, and a past outage adds only one to it.
	Done, AfterDeath int
}

// mayBeChance keeps a worker that has just started from taking a few random failures for a
// bad deploy. It has seen little itself, so it goes by the kind's history in the table.
func (e Evidence) mayBeChance(s Streak) bool {
	if !s.Unfamiliar {
		return false
	}
	var past Success
	for _, success := range e.Successes {
		if slices.Contains(s.Kinds, success.Kind) {
			past.Done, past.AfterDeath = past.Done+success.Done, past.AfterDeath+success.AfterDeath
		}
	}
	if s.Attempts < beyondChance(float64(past.AfterDeath)/float64(past.Done+assumedWeight)) {
		return true
	}
	// With little history too, wait for a few more jobs, for as long as they should take to arrive.
	return past.Done < shareWindow && s.Attempts < 2*shortestStreak && e.Now.Sub(s.Since) < min(2*s.Since.Sub(s.First), 10*e.StallAfter)
}

// forgetStreakAfter is how long a streak stands with no attempt to confirm it: 15 minutes by default.
func (e Evidence) forgetStreakAfter() time.Duration { return max(30*e.StallAfter, time.Minute) }

// isOver reports whether nothing is left to fail, or another worker has since done what this one could not.
func (e Evidence) isOver(s Streak) bool {
	return e.Now.Sub(s.NextTry) > e.forgetStreakAfter() || !e.inGrace(s.Last) && slices.ContainsFunc(e.Successes, func(success Success) bool {
		return slices.Contains(s.Kinds, success.Kind) && success.Ago < e.Now.Sub(s.Last)
	})
}

// forKinds applies the shortest grace period that any of the kinds has.
func (e Evidence) forKinds(kinds []string) Evidence {
	usual := e.StallAfter
	for i, kind := range kinds {
		grace, own := e.FailingAfter[kind]
		if !own {
			grace = usual
		}
		if i == 0 || grace < e.StallAfter {
			e.StallAfter = grace
		}
	}
	return e
}

func checkFailing(e Evidence) queue.Verdict {
	streaks := slices.DeleteFunc(slices.Clone(e.Work.Streaks), func(s Streak) bool {
		own := e.forKinds(s.Kinds)
		return own.inGrace(s.Since) || own.mayBeChance(s) || own.isOver(s)
	})
	if len(streaks) == 0 || e.held() {
		return queue.Verdict{}
	}
	first := streaks[0]
	summary := fmt.Sprintf("Jobs of kind %s in %s fail with %s, and none succeeds: %s in a row, the last %s ago.",
		quoteSome(first.Kinds), e.Snapshot.Table, first.Class, count(first.Jobs, mostStreakJobs, "job"), text.Roughly(e.Now.Sub(first.Last)))
	var others []string
	for _, s := range streaks[1:] {
		others = append(others, s.Kinds...)
	}
	if len(others) > 0 {
		summary += " So do those of kind " + quoteSome(others) + "."
	}
	return queue.Verdict{
		State: queue.Failing, Cause: queue.AttemptsFail, Since: first.Since.UTC(), Summary: summary,
		Fix: "`canaryq jobs list` shows the jobs and their errors. Correct the handler or its settings; `canaryq pause` saves the attempts meanwhile. " +
			"Then `canaryq jobs retry --all` runs the dead jobs again.",
	}
}
