package health

import (
	"time"

	"github.com/canaryq/canaryq/queue"
)

// A Depth describes the part of a long line that a snapshot's Head does not reach.
type Depth struct {
	Oldest   time.Time // Zero if the table does not say.
	Arriving float64   // Negative if unknown.
}

// paceWindow is how far back rates are measured.
const paceWindow = time.Minute

type throughput struct {
	samples []sample
	// These are in jobs a second, over all workers. arriving is negative if unknown.
	finishing, arriving  float64
	progressAt, restedAt time.Time
}

type sample struct {
	at         time.Time
	ended, due int
}

// measure sets the rates and the worker's Pace, and reports whether an attempt has ended since the last check.
func (e *Evidence) measure(wasIdle bool) (hasEnded bool) {
	t := &e.throughput
	now := sample{e.Now, e.Work.Ended, e.Counts.Due}
	hasEnded = len(t.samples) == 0 || t.samples[len(t.samples)-1].ended != now.ended
	if hasEnded {
		t.progressAt = e.Now
	}
	t.samples = append(t.samples, now)
	// An idle spell says nothing of how fast jobs can go.
	for len(t.samples) > 2 && (wasIdle || e.Now.Sub(t.samples[1].at) >= paceWindow) {
		t.samples = t.samples[1:]
	}
	e.Pace = queue.Pace{Slots: e.Work.Slots, Busy: len(e.Work.Running)}
	first := t.samples[0]
	seconds := e.Now.Sub(first.at).Seconds()
	if seconds > 0 {
		e.Pace.PerSecond = float64(now.ended-first.ended) / seconds
		t.finishing, t.arriving = e.Pace.PerSecond+e.peersPerSecond(), e.Depth.Arriving
		if max(first.due, now.due) < queue.CountLimit {
			t.arriving = max(t.finishing+float64(now.due-first.due)/seconds, 0)
		}
	}
	return hasEnded
}

func (e Evidence) peersPerSecond() (perSecond float64) {
	for _, peer := range e.Peers {
		perSecond += peer.PerSecond
	}
	return perSecond
}

// AtRate is how long so many jobs take, or zero if none finishes.
func AtRate(jobs int, perSecond float64) time.Duration {
	if perSecond <= 0 {
		return 0
	}
	return time.Duration(min(float64(jobs)/perSecond, 1e9) * float64(time.Second))
}
