package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// A Success sums up a kind's latest finished jobs, on any worker.
type Success struct {
	Kind    string
	Longest time.Duration
	// AfterDeath is how many of the Done jobs directly followed a dead one. As a share of
	// Done it estimates how many jobs usually die, and a past outage adds only one to it.
	Done, AfterDeath int
}

func (e Evidence) pastOf(kinds ...string) (past Success) {
	for _, s := range e.Successes {
		if slices.Contains(kinds, s.Kind) {
			past = Success{Longest: max(past.Longest, s.Longest), Done: past.Done + s.Done, AfterDeath: past.AfterDeath + s.AfterDeath}
		}
	}
	return past
}

// mayBeChance keeps a worker that has just started from taking a few random failures for a
// bad deploy. It has seen little itself, so it goes by the kind's history in the table.
func (e Evidence) mayBeChance(s Streak) bool {
	if !s.Unfamiliar {
		return false
	}
	past := e.pastOf(s.Kinds...)
	if s.Attempts < beyondChance(float64(past.AfterDeath)/float64(past.Done+assumedWeight)) {
		return true
	}
	// With little history too, wait for a few more jobs, for as long as they should take to arrive.
	return past.Done < shareWindow && s.Attempts < 2*shortestStreak && e.Now.Sub(s.Since) < min(2*s.Since.Sub(s.First), 10*e.StallAfter)
}

// forgetStreakAfter is how long a streak stands with no attempt to confirm it: 15 minutes by default.
func (e Evidence) forgetStreakAfter() time.Duration { return max(30*e.StallAfter, time.Minute) }

// failuresAmongSuccesses is how many jobs must fail in a row on one worker while others succeed with their kind.
// With fewer, it may just have drawn the bad ones.
const failuresAmongSuccesses = 20

// isRefuted reports whether another worker does what this one could not.
func (e Evidence) isRefuted(s Streak) bool {
	midway := s.First.Add(s.Last.Sub(s.First) / 2)
	return slices.ContainsFunc(s.Kinds, func(kind string) bool {
		succeeded := e.succeededElsewhere[kind]
		return succeeded.After(s.Last) && !e.inGrace(s.Last) || succeeded.After(midway) && s.Jobs < failuresAmongSuccesses
	})
}

// peersAnswerWithin spans the three checks in which a streak is written, answered with a success, and read again.
const peersAnswerWithin = 4 * time.Second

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
	if len(e.Workers) > 1 {
		e.StallAfter = max(e.StallAfter, peersAnswerWithin)
	}
	return e
}

func checkFailing(e Evidence) finding {
	var kinds []string
	var failing, unsure, refuted []Streak
	for _, s := range e.Work.Streaks {
		own := e.forKinds(s.Kinds)
		switch {
		case e.Now.Sub(s.NextTry) > own.forgetStreakAfter(): // Nothing is left to fail.
			continue
		case own.isRefuted(s):
			refuted = append(refuted, s)
		case own.inGrace(s.Since) || own.mayBeChance(s):
			unsure = append(unsure, s)
		default:
			failing = append(failing, s)
		}
		kinds = append(kinds, s.Kinds...)
	}
	if len(kinds) == 0 || e.Held() {
		return finding{}
	}
	first := slices.Concat(failing, unsure, refuted)[0]
	summary := fmt.Sprintf("Jobs of kind %s in %s fail with %s, and none succeeds: %s in a row, the last %s ago.",
		quoteSome(first.Kinds), e.Table, first.Class,
		count(first.Jobs, mostStreakJobs, "job"), text.Roughly(e.Now.Sub(first.Last)))
	var others []string
	for _, s := range failing[min(len(failing), 1):] {
		others = append(others, s.Kinds...)
	}
	if len(others) > 0 {
		summary += " So do those of kind " + quoteSome(others) + "."
	}
	verdict := queue.Verdict{
		State: queue.Failing, Cause: queue.AttemptsFail, Since: first.Since.UTC(), InGrace: len(failing) == 0, Summary: summary,
		Fix: "`canaryq jobs list` shows the jobs and their errors. Correct the handler or its settings; " +
			"`canaryq pause` saves the attempts meanwhile. Then `canaryq jobs retry --all` runs the dead jobs again.",
	}
	return finding{
		Verdict: verdict, grace: e.forKinds(first.Kinds).StallAfter, kinds: kinds,
		silent: true, byWork: true, refuted: len(failing)+len(unsure) == 0,
	}
}
