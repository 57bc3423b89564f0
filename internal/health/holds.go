package health

import (
	"fmt"
	"strings"
	"time"
)

// Holds are a worker's own reasons to leave due jobs waiting while it has free slots.
type Holds struct {
	Rests []Rest
	// FullKinds have as many jobs running as their own concurrency allows.
	FullKinds []string
	// MemoryFull says that the next payload does not fit until a running job ends.
	MemoryFull bool
	// KeptApart says that jobs which were in a crash wait for each other.
	KeptApart bool
}

// A Rest is a handler's request to get no jobs for a while.
type Rest struct {
	Kind  string // Empty for the handler of every kind that has none of its own.
	Until time.Time
}

// Any reports whether anything is held.
func (h Holds) Any() bool { return len(h.Rests)+len(h.FullKinds) > 0 || h.MemoryFull || h.KeptApart }

// explain says why jobs wait, and what would shorten the wait.
func (h Holds) explain() (summary, fix string) {
	var summaries, fixes []string
	for _, rest := range h.Rests {
		handler := "handler"
		if rest.Kind != "" {
			handler = fmt.Sprintf("handler of %q", rest.Kind)
		}
		summaries = append(summaries, fmt.Sprintf("The %s asked for a rest until %s.", handler, rest.Until.Format(time.RFC3339)))
	}
	if len(h.Rests) > 0 {
		fixes = append(fixes, "A rest costs no attempts. Restart the worker to end it early.")
	}
	if len(h.FullKinds) > 0 {
		summaries = append(summaries, "Every slot that kind "+quoteSome(h.FullKinds)+" may take is busy.")
		fixes = append(fixes, "To run more at once, raise the kind's concurrency in CANARYQ_CONFIG or add workers.")
	}
	if h.MemoryFull {
		summaries = append(summaries, "The payloads of running jobs fill the worker's memory for them.")
		fixes = append(fixes, "To run more at once, raise CANARYQ_PAYLOAD_MEMORY or add workers.")
	}
	if h.KeptApart {
		summaries = append(summaries, "Jobs that were running each time that a worker died now run a few at a time, to find the one to blame.")
	}
	return strings.Join(summaries, " "), strings.Join(fixes, " ")
}
