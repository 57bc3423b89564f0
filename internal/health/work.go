package health

import (
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/xslices"
)

// Work is what the worker's own claims, writes and handlers ran into.
type Work struct {
	// LimitedAt is when a claim under limits last left slots free. What was due then was held, and not in line.
	LimitedAt time.Time
	// Claiming is false while the worker starts or stops, or an order is on its way.
	Claiming  bool
	LastClaim time.Time // When the last one ended, however it did.

	Slots   int
	Running []Run
	Ended   int // Attempts so far.
	// LastTimedOut says that the last attempt to end did so by its timeout.
	LastTimedOut bool
	Streaks      []Streak
	Attempts     map[string]Attempts // By kind.
	Unpolled     Unpolled

	// ShortClaim is when the last claim began that got fewer jobs than it had room for.
	ShortClaim       time.Time
	ClaimFailure     *Failure
	UpkeepFailure    *Failure // Of rescuing expired leases, or of promoting scheduled jobs.
	RenewFailure     *Failure
	WriteFailure     *Failure
	Unwritten        []string // The jobs whose outcomes wait to be recorded.
	WritesAreAlone   bool     // Each failed write is about its own row only, so claims go on.
	HandlerDownSince time.Time
	HandlerHungSince time.Time // Since when one job after another has timed out.
	Abandoned        int       // Handlers that ignore their context, once they are so many that theirs gets no more jobs.
	Holds            Holds
}

// A Run is an attempt that has not ended.
type Run struct {
	Kind string
	Took time.Duration // So far.
}

// Unpolled is a Temporal task queue that jobs' workflows wait on, and that nobody polls.
type Unpolled struct {
	TaskQueue string
	Since     time.Time
	// Refused says that it has pollers, and that they fail every workflow's task.
	Refused bool
}

func (w Work) hasReasonNotToClaim() bool {
	handlerFails := !w.HandlerDownSince.IsZero() || !w.HandlerHungSince.IsZero()
	return w.isFull() || w.Holds.Any() || handlerFails || w.ClaimFailure != nil || w.WriteFailure != nil
}

func (w Work) isFull() bool {
	return len(w.Running) > 0 && (len(w.Running) >= w.Slots || w.Holds.MemoryFull)
}

// IsBlocked reports whether the worker is full, and has started no job for a while.
func (w Work) IsBlocked() bool {
	return w.isFull() && !slices.ContainsFunc(w.Running, func(run Run) bool { return run.Took < shortestStall })
}

// runsOf takes the empty kind for every kind.
func runsOf(kind string, runs []Run) []Run {
	return xslices.Filter(runs, func(run Run) bool { return kind == "" || run.Kind == kind })
}
