package engine

import "time"

const (
	firstProbe   = 500 * time.Millisecond
	slowestProbe = 8 * time.Second
	// After a rest a route gets one job, then twice as many at each step.
	rampStep = 100 * time.Millisecond
	// longestRest keeps one wild Retry-After from stopping a whole handler for days.
	longestRest = time.Hour
)

// A pace is how jobs are let through to a handler.
type pace int

const (
	open      pace = iota
	ramping        // It asked for a rest, and is brought back up to speed after it.
	inBatches      // It seems to be down. A whole batch at a time finds any job that it would take.
	oneByOne       // It is down.
)

// A gate paces the jobs of one route, so that a backlog is not spent on a
// service that turns it away. refusals.go says when it closes.
type gate struct {
	pace    pace
	nextTry time.Time
	limit   int // Of the next try, while ramping.

	// Attempts are numbered in the order of their starts. succeeded is the
	// latest that succeeded, and succeededBy the latest that had begun by then.
	succeeded, succeededBy int64

	// Since the last answer: when and after which start the refusals began, and the suspected jobs.
	refusingSince time.Time
	refusingBy    int64
	suspects      map[string]bool
	downSince     time.Time
	lastRefusal   time.Time // Or the end of the rest that it asked for.
	// throttled has the last few jobs that were told to wait, answers or not.
	throttled map[string]time.Time
}

// answered takes in any answer but a refusal. It does not cut a rest short.
func (g *gate) answered() {
	g.refusingSince, g.downSince = time.Time{}, time.Time{}
	clear(g.suspects)
	if g.pace != ramping {
		g.pace = open
	}
}

func (g *gate) close(pace pace, until time.Time) {
	g.pace = pace
	g.limit = 1
	if until.After(g.nextTry) {
		g.nextTry = until
	}
	g.lastRefusal = g.nextTry
}

// probeInterval grows with the time for which the service has refused.
func (g *gate) probeInterval(now time.Time) time.Duration {
	return min(max(now.Sub(g.refusingSince)/2, firstProbe), slowestProbe)
}

// letThrough notes that a try has found jobs.
func (g *gate) letThrough(now time.Time, concurrency int) {
	switch {
	case now.Before(g.nextTry): // It was closed again meanwhile.
	case g.pace != ramping:
		g.nextTry = now.Add(g.probeInterval(now))
	case 2*g.limit >= concurrency:
		g.pace = open
	default:
		g.limit *= 2
		g.nextTry = now.Add(rampStep)
	}
}

// tries returns how many jobs a route that is not open may have now, or else how long it is until it may have any.
func (g *gate) tries(free int) (jobs int, next time.Duration) {
	switch {
	case time.Now().Before(g.nextTry):
		return 0, time.Until(g.nextTry)
	case g.pace == inBatches:
		return free, untilWoken
	default:
		return g.limit, untilWoken
	}
}

// expire opens a gate that has had no job to try for a while.
func (g *gate) expire() {
	if time.Since(g.lastRefusal) > slowestProbe+staleAfter {
		g.pace = open
		g.answered()
	}
}
