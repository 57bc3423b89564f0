package engine

import (
	"slices"
	"time"
)

// A job that is over sooner than a claim leaves its slot empty for most of the time.
// So while a backlog of such jobs lasts, the engine claims ahead: the next batch is on
// its way while this one runs and is written. Its jobs wait in line for their slots.
const (
	// With fewer slots the order of jobs matters more than their rate.
	aheadFromSlots = 32
	// A job is brief if it ends within a claim's own time, taken as between these two.
	briefRun, longestBriefRun = 10 * time.Millisecond, 50 * time.Millisecond
	// linePatience, and the time of two claims, is how long a job may wait in line.
	// So long after a pause it may still start, and so long it is kept from other workers.
	linePatience = 100 * time.Millisecond
	// After jobs have had to be given back, none is claimed ahead for so long.
	aheadRest = time.Second
)

// A tempo is what the engine has seen of its last claim, and of the jobs since.
type tempo struct {
	backlog    bool          // The claim was full, and its jobs were fit to wait.
	claimTook  time.Duration // At most longestBriefRun.
	longestRun time.Duration // Zero if no attempt has ended since.
	wasBrief   bool
	restUntil  time.Time
}

// jobsAreBrief needs the engine's mutex.
func (e *Engine) jobsAreBrief() bool {
	if e.tempo.longestRun == 0 {
		return e.tempo.wasBrief && len(e.line) > 0
	}
	return e.tempo.longestRun < max(briefRun, e.tempo.claimTook)
}

// claimsAhead needs the engine's mutex.
func (e *Engine) claimsAhead() bool {
	return e.tempo.backlog && e.Concurrency >= aheadFromSlots && !e.halted && e.jobsAreBrief() && time.Now().After(e.tempo.restUntil)
}

// limitWait gives back the whole line if this job is still in it when patience runs out. It needs the engine's mutex.
func (e *Engine) limitWait(a *attempt) {
	if !a.ahead {
		return
	}
	time.AfterFunc(linePatience+2*e.tempo.claimTook, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if a.began.IsZero() && !a.ended {
			e.giveBackAhead()
		}
	})
}

// giveBackAhead needs the engine's mutex.
func (e *Engine) giveBackAhead() {
	var waiting []*attempt
	e.line = slices.DeleteFunc(e.line, func(a *attempt) bool {
		if a.ahead {
			waiting = append(waiting, a)
		}
		return a.ahead
	})
	for _, a := range waiting {
		e.leaveLine(a)
	}
	e.tempo.restUntil = time.Now().Add(aheadRest)
	e.moveLine()
}
