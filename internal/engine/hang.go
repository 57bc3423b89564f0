package engine

import "time"

// hangs holds, by route, the jobs that have timed out since one last ended in
// any other way. Unlike an outage, a hang is only reported: a job that is too
// slow looks the same, and must be able to use up its attempts.
type hangs map[string]*hang

type hang struct {
	jobs  map[string]bool
	since time.Time // Zero until enough jobs have timed out, and while none is being tried.
	last  time.Time
}

// note takes in how a job of the route ended.
func (h hangs) note(key, jobID string, timedOut bool) {
	if !timedOut {
		delete(h, key)
		return
	}
	if h[key] == nil {
		h[key] = &hang{jobs: map[string]bool{}}
	}
	hang := h[key]
	hang.last = time.Now()
	if len(hang.jobs) < suspectsNeeded {
		hang.jobs[jobID] = true
	}
	if len(hang.jobs) == suspectsNeeded && hang.since.IsZero() {
		hang.since = hang.last
	}
}

// since returns when the oldest hang was noticed, leaving out those with no jobs left to try.
func (h hangs) since(running map[string]bool) time.Time {
	var oldest time.Time
	for key, hang := range h {
		switch {
		case hang.since.IsZero():
		case time.Since(hang.last) > staleAfter && !running[key]:
			hang.since = time.Time{}
		case oldest.IsZero() || hang.since.Before(oldest):
			oldest = hang.since.UTC()
		}
	}
	return oldest
}
