package engine

import (
	"errors"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/jobs"
)

const (
	// So many different jobs in a row must suspect the service for it to count as down.
	suspectsNeeded = 5
	firstProbe     = 500 * time.Millisecond
	slowestProbe   = 8 * time.Second
)

// outages holds, by route, the handlers whose service is or may be down. Such
// a route gets one job at a time, so a backlog does not burn its attempts on it.
type outages map[string]*outage

type outage struct {
	suspects map[string]bool
	since    time.Time // Zero while it is only suspected.
	last     time.Time
	probeAt  time.Time
	probing  bool
}

// note takes in how a job of the route ended, and reports whether the route is down.
func (o outages) note(key, jobID string, err error) bool {
	if _, unavailable := errors.AsType[*jobs.UnavailableError](err); !unavailable {
		delete(o, key)
		return false
	}
	now, out := time.Now(), o[key]
	if out == nil {
		out = &outage{suspects: map[string]bool{}}
		o[key] = out
	}
	if out.since.IsZero() {
		out.suspects[jobID] = true
		if !rules.ServiceIsDown(err) && len(out.suspects) < suspectsNeeded {
			return false
		}
		out.since = now
	}
	out.last, out.probing = now, false
	out.probeAt = now.Add(min(max(now.Sub(out.since)/2, firstProbe), slowestProbe))
	return true
}

func (o outages) up(key string) bool { return o[key] == nil || o[key].since.IsZero() }

// dueForProbe returns a route that is down and should be tried with one job.
func (o outages) dueForProbe() (string, bool) {
	for key, out := range o {
		if !o.up(key) && !out.probing && time.Now().After(out.probeAt) {
			return key, true
		}
	}
	return "", false
}

// since returns when the oldest outage began, leaving out those with no jobs left to probe with.
func (o outages) since() time.Time {
	var oldest time.Time
	for key, out := range o {
		switch {
		case o.up(key):
		case !out.probing && time.Since(out.last) > slowestProbe+staleAfter:
			delete(o, key)
		case oldest.IsZero() || out.since.Before(oldest):
			oldest = out.since.UTC()
		}
	}
	return oldest
}
