package engine

import (
	"time"

	"github.com/canaryq/canaryq/internal/health"
)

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
	probes  int // Jobs that were let through, and have not ended.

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

// answered takes in any outcome but a refusal. It does not cut a rest short.
func (g *gate) answered() {
	g.refusingSince, g.downSince, g.suspects = time.Time{}, time.Time{}, nil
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

// gates has a gate for each route.
type gates map[string]*gate

func newGates(routes Routes) gates {
	all := gates{}
	for key := range routes {
		all[key] = &gate{}
	}
	return all
}

func (gs gates) isOpen(key string) bool { return gs[key].pace == open }

// dueForTries returns how many jobs each paced route may have now, and how long it is until the next may have any.
func (gs gates) dueForTries(free int) (limits map[string]int, next time.Duration) {
	next = untilWoken
	for key, g := range gs {
		if g.pace == open || g.pace == oneByOne && g.probes > 0 {
			continue
		}
		if time.Now().Before(g.nextTry) {
			next = min(next, time.Until(g.nextTry))
			continue
		}
		if limits == nil {
			limits = map[string]int{}
		}
		limits[key] = g.limit
		if g.pace == inBatches {
			limits[key] = free
		}
	}
	return limits, next
}

// report returns when the oldest outage began, and the rests. It opens the
// gates that have had no job to try for a while.
func (gs gates) report(running map[string]bool) (downSince time.Time, rests []health.Rest) {
	for key, g := range gs {
		if time.Since(g.lastRefusal) > slowestProbe+staleAfter && (g.pace != open || !g.refusingSince.IsZero()) && !running[key] {
			g.pace = open
			g.answered()
		}
		if !g.downSince.IsZero() && (downSince.IsZero() || g.downSince.Before(downSince)) {
			downSince = g.downSince.UTC()
		}
		if g.pace == ramping && time.Now().Before(g.nextTry) {
			rests = append(rests, health.Rest{Kind: key, Until: g.nextTry.UTC()})
		}
	}
	return downSince, rests
}
