package alert

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// HealthNeeded is how long a queue must be healthy to end an incident, so that one that flaps is one incident.
const HealthNeeded = 10 * time.Second

// ResolutionPaused ends an incident of a paused queue. Most trouble shows only when jobs are tried, so a pause proves no recovery.
const ResolutionPaused = "The queue is paused. No job is tried meanwhile, so the cause may remain; " +
	"if it does, it is alerted again once the queue is resumed."

// A Subject is what has one open incident at a time.
type Subject struct {
	Queue string `json:"queue"`
	// Unattended marks the warnings that other queues' workers give of a queue that nobody works.
	Unattended bool `json:"unattended,omitempty"`
}

// A Record has a subject's latest incident, and any other with a resolution still to
// send. PostgreSQL owns it. Workers and workflows hold a copy, for when that is down.
type Record struct {
	Subject
	// Installation tells this database's keys from another's. It is empty until PostgreSQL has been read.
	Installation string     `json:"installation,omitempty"`
	Incidents    []Incident `json:"incidents,omitempty"` // Oldest first.
}

// Clone returns a copy that can be changed.
func (r Record) Clone() Record {
	r.Incidents = slices.Clone(r.Incidents)
	return r
}

// Find returns the incident with a key, or nil.
func (r Record) Find(key string) *Incident {
	return r.first(func(i Incident) bool { return i.Key == key })
}

// Open returns the incident that is open, or nil.
func (r Record) Open() *Incident { return r.first(Incident.Open) }

func (r Record) first(matches func(Incident) bool) *Incident {
	if at := slices.IndexFunc(r.Incidents, matches); at >= 0 {
		return &r.Incidents[at]
	}
	return nil
}

// Latest returns the incident that is open, or else the last to have opened. It is zero if there is none.
func (r Record) Latest() Incident {
	if open := r.Open(); open != nil {
		return *open
	}
	if n := len(r.Incidents); n > 0 {
		return r.Incidents[n-1]
	}
	return Incident{}
}

// Merge adds what another copy knows.
func (r *Record) Merge(other Record) {
	r.Installation = cmp.Or(r.Installation, other.Installation)
	for _, incident := range other.Incidents {
		if r.Find(incident.Key) == nil {
			r.Incidents = append(r.Incidents, Incident{Key: incident.Key})
		}
		r.Find(incident.Key).Merge(incident)
	}
	slices.SortFunc(r.Incidents, func(a, b Incident) int { return cmp.Or(a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.Key, b.Key)) })
}

// supersede leaves the earliest incident open, where workers that were cut off from each other have opened several.
// It is for the stored record alone: in a copy, the earliest may have ended long ago.
func (r *Record) supersede(now time.Time) {
	for n := range r.Incidents {
		if open := r.Open(); open != nil && open.Key != r.Incidents[n].Key {
			r.Incidents[n].Resolve("Incident "+open.Key+" of this queue has taken its place.", now)
		}
	}
}

// Trim drops the incidents that need nothing more, but for the latest.
func (r *Record) Trim(now time.Time) {
	latest := r.Latest().Key
	r.Incidents = slices.DeleteFunc(r.Incidents, func(i Incident) bool { return i.Key != latest && now.After(i.ActiveUntil(now)) })
}

// Observe takes in a worker's verdict, and those of the queue's other workers. Those
// open no incident, as each worker does that for itself, but they keep one open.
func (r *Record) Observe(own queue.Verdict, peers []queue.Verdict, now time.Time) {
	open := r.Open()
	if open == nil {
		r.Trouble(own, now)
		return
	}
	trouble := open.Verdict()
	worst := own
	for _, peer := range peers {
		// The present trouble wins a tie, so that the cause does not hop between workers.
		if peer.WorseThan(worst) || !worst.WorseThan(peer) && condition(peer) == condition(trouble) {
			worst = peer
		}
	}
	switch {
	case !worst.Healthy():
		r.Trouble(worst, now)
	case own.State == queue.Paused && trouble.Cause != queue.NoTemporal:
		r.Recover(ResolutionPaused, now)
	case trouble.State == queue.Failing:
		r.Recover("The queue is healthy again: a job has succeeded, or none is left to try.", now)
	default:
		r.Recover("The queue is healthy again.", now)
	}
}

// Trouble ends any spell of health. An alarming verdict also opens an incident, or becomes the cause of the open one.
func (r *Record) Trouble(verdict queue.Verdict, now time.Time) {
	if r.Open() == nil && verdict.Alarming() {
		r.openNext(now)
	}
	open := r.Open()
	if open == nil {
		return
	}
	if open.Last(EventHealth).Healthy {
		open.add(Event{Type: EventHealth}, now)
	}
	if verdict.Alarming() {
		open.setCause(verdict, now)
	}
}

// Recover notes proof of health, and resolves the open incident once that has lasted for [HealthNeeded].
func (r *Record) Recover(why string, now time.Time) {
	open := r.Open()
	if open == nil {
		return
	}
	if health := open.Last(EventHealth); !health.Healthy {
		open.add(Event{Type: EventHealth, Healthy: true}, now)
	} else if now.Sub(health.At) >= HealthNeeded {
		open.Resolve(why, now)
	}
}

// Stop resolves the open incident of a queue that was stopped.
func (r *Record) Stop(now time.Time) {
	if open := r.Open(); open != nil {
		open.Resolve(queue.ResolutionStopped, now)
	}
}

// openNext derives the key from the last one, so workers that can reach neither server all make the same.
// It owes nothing to the trouble, on which they may differ.
func (r *Record) openNext(now time.Time) {
	now = now.UTC().Truncate(time.Microsecond)
	installation := cmp.Or(r.Installation, now.String()) // The stored record may have used the key that follows from nothing.
	last := r.Latest()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %q", installation, r.Queue, r.Unattended, last.Key))
	openedAt := later(now, last.OpenedAt.Add(time.Microsecond))
	r.Incidents = append(r.Incidents, Incident{Key: fmt.Sprintf("%x", sum[:8]), OpenedAt: openedAt})
}
