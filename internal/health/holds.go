package health

import "time"

// Holds are a worker's own reasons to leave due jobs waiting while it has free slots.
type Holds struct {
	Rests []Rest
	// MemoryFull says that the next payload does not fit until a running job ends.
	MemoryFull bool
	// TryingApart says that jobs which were running at a crash get the worker to themselves, in turn.
	TryingApart bool
}

// A Rest is a handler's request to get no jobs for a while.
type Rest struct {
	Kind  string // Empty for the handler of every kind that has none of its own.
	Until time.Time
}

// Any reports whether anything is held.
func (h Holds) Any() bool { return len(h.Rests) > 0 || h.MemoryFull || h.TryingApart }
