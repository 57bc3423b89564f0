package engine

import (
	"cmp"
	"maps"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/store"
)

// A refusal is the service's fault or the job's. Other jobs tell which: a job
// that is refused again while others succeed is to blame, pays from then on, and
// says nothing more about the service.
const (
	// So many different jobs must be refused for the fault to count as the service's.
	suspectsNeeded = 5
	// Until so many have been, more are tried at full speed in search of one that succeeds.
	suspectsToPace = 200
	// With no other job to tell by, a last attempt is spared for this many refusals.
	sparedRefusals = 5

	// A rate limit picks its victims by chance, so it takes several refusals to
	// blame a job: three if few others get any, and thirty if many do.
	fullBlame       = 30
	blameAmongFew   = 10
	blameAmongCrowd = 1
)

// refused weighs a refusal. It returns the job's new setbacks, and whether the
// attempt is free. lastStart is the number of the latest attempt to start.
func (g *gate) refused(a *attempt, refusal rules.Refusal, lastStart int64) (store.Setbacks, bool) {
	now := time.Now()
	s := a.Setbacks
	s.Refusals++
	s.FirstRefused, s.LastRefused = cmp.Or(s.FirstRefused, a.number), a.number
	if g.refusingSince.IsZero() {
		g.refusingSince, g.refusingBy = now, lastStart
	}
	wait := cmp.Or(min(refusal.Wait, longestRest), g.probeInterval(now))

	switch refusal.Kind {
	case rules.Throttled:
		crowd := g.throttlesMany(now, wait)
		switch {
		case s.Refusals > 1 && !crowd && g.succeededBy >= s.FirstRefused:
			s.Blame += blameAmongFew
		case s.Refusals > 1 && g.succeededBy >= a.Setbacks.LastRefused:
			s.Blame += blameAmongCrowd
		}
		if s.Blame >= fullBlame {
			delete(g.throttled, a.Job.ID)
			return s, crowd
		}
		g.noteThrottled(a.Job.ID, now)
		if a.number > g.refusingBy { // It has had its rest, and still takes nothing.
			g.downSince = cmp.Or(g.downSince, now)
		}
		g.close(ramping, now.Add(wait))
		return s, true

	case rules.Suspected:
		// Only a job that began later counts: an earlier one may have got in before an outage.
		if s.Refusals > 1 && g.succeeded > s.FirstRefused {
			s.Blame = fullBlame
		}
		g.noteSuspect(a.Job.ID, s.Blame < fullBlame, now)
		lastChance := a.Job.Attempt >= a.Job.MaxAttempts && s.Refusals <= sparedRefusals
		return s, !g.downSince.IsZero() || s.Blame < fullBlame && (s.Refusals == 1 || lastChance)

	default:
		g.downSince = cmp.Or(g.downSince, now)
		g.close(oneByOne, now.Add(wait))
		return s, true
	}
}

func (g *gate) noteSuspect(id string, suspected bool, now time.Time) {
	if !suspected {
		delete(g.suspects, id)
		if len(g.suspects) < suspectsNeeded && g.pace != oneByOne {
			g.downSince = time.Time{}
		}
		return
	}
	g.lastRefusal = now
	if len(g.suspects) < suspectsToPace {
		g.suspects[id] = true
	}
	if len(g.suspects) >= suspectsNeeded {
		g.downSince = cmp.Or(g.downSince, now)
	}
	switch {
	case g.pace == ramping:
	case len(g.suspects) == suspectsToPace:
		g.close(inBatches, now.Add(g.probeInterval(now)))
	default: // Something answers, so other jobs are worth a try.
		g.pace = open
	}
}

// throttlesMany reports whether several jobs were told to wait during the last ten rests.
func (g *gate) throttlesMany(now time.Time, rest time.Duration) bool {
	maps.DeleteFunc(g.throttled, func(_ string, at time.Time) bool { return now.Sub(at) > 10*max(rest, time.Second) })
	return len(g.throttled) >= suspectsNeeded
}

func (g *gate) noteThrottled(id string, now time.Time) {
	g.throttled[id] = now
	if len(g.throttled) > suspectsNeeded {
		oldest := id
		for other, at := range g.throttled {
			if at.Before(g.throttled[oldest]) {
				oldest = other
			}
		}
		delete(g.throttled, oldest)
	}
}

// freeDelay is how long a job that was refused at no cost stays out of the way of others.
func freeDelay(s store.Setbacks, refusal rules.Refusal) time.Duration {
	return cmp.Or(refusal.Wait, min(firstProbe<<min(s.Refusals-1, 8), slowestProbe))
}
