package engine

import (
	"cmp"
	"time"

	"github.com/canaryq/canaryq/internal/xslices"
)

// A hang holds a route's jobs that have timed out since one last ended in any
// other way. Unlike an outage, a hang is only reported: a job that is too
// slow looks the same, and must be able to use up its attempts.
type hang struct {
	jobs  []string
	since time.Time // Zero until enough jobs have timed out, and while none is being tried.
	last  time.Time
}

func (h *hang) note(jobID string, timedOut bool) {
	if !timedOut {
		*h = hang{}
		return
	}
	h.last = time.Now()
	if len(h.jobs) < suspectsNeeded {
		h.jobs = xslices.AppendUnique(h.jobs, jobID)
	}
	if len(h.jobs) == suspectsNeeded {
		h.since = cmp.Or(h.since, h.last)
	}
}

// expire ends a hang that has had no job to try for a while.
func (h *hang) expire() {
	if time.Since(h.last) > staleAfter {
		h.since = time.Time{}
	}
}
