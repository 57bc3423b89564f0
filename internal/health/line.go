package health

import (
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// A line is the due jobs that a worker could take, and how they have moved. It is zero while there are none.
type line struct {
	front []Waiting
	// since is when it was last empty, and movedAt when a job last left its front.
	since, movedAt time.Time
	kindMovedAt    Sightings[string]
	// leftUnexplained says that a job has left the front while no worker seemed to have room for it.
	leftUnexplained bool

	// stuckSince is set once every slot has been held for longer than a job takes.
	stuckSince time.Time
	stuckKind  string // If only that kind's own slots are.

	waited    time.Duration // By the oldest job.
	overdueAt time.Time     // When that passed MaxWait.
	overrun   overrun
}

// FollowLine takes in the snapshot's head, and the worker's work.
func (e *Evidence) FollowLine() {
	l := &e.line
	var front []Waiting
	var kinds []string
	for _, job := range e.Head {
		if e.Handles(job) && !e.Held() && e.Work.Claiming {
			front = append(front, job)
			kinds = append(kinds, job.Kind)
		}
	}
	hasEnded := e.measure(len(front) > 0 && l.since.IsZero())
	if len(front) == 0 {
		*l = line{}
		return
	}
	moved := l.leftUnexplained
	for _, job := range l.front {
		if !slices.Contains(front, job) {
			moved = true
			delete(l.kindMovedAt, job.Kind)
		}
	}
	l.front = front
	l.kindMovedAt = l.kindMovedAt.Next(kinds, e.Now)
	// A job that expires or is cancelled leaves the line too, and must not pass for one that was taken.
	l.leftUnexplained = moved && !hasEnded && e.Work.IsBlocked() && e.peersAreBlocked()
	if l.since.IsZero() || moved && !l.leftUnexplained {
		l.since, l.movedAt = Earlier(l.since, e.Now), e.Now
	}
	l.stuckSince, l.stuckKind = e.stuck()
	e.followLateness()
}

// peersAreBlocked reports whether each other worker, if there is any, is full and has finished nothing lately.
func (e Evidence) peersAreBlocked() bool {
	// A worker that has just started has yet to report its pace.
	return len(e.Peers) >= len(e.Workers)-1 && !slices.ContainsFunc(e.Peers, func(peer queue.Pace) bool {
		return peer.PerSecond > 0 || peer.Busy < max(peer.Slots, 1)
	})
}

// stuck looks at all of the slots if they are full, and otherwise at those of each kind that has filled its own.
func (e Evidence) stuck() (since time.Time, kind string) {
	l := e.line
	kinds := e.Work.Holds.FullKinds
	if e.Work.isFull() {
		kinds = []string{""}
	}
	for _, kind := range kinds {
		// After a timeout, the next jobs have only taken the places of the last.
		if !l.stuckSince.IsZero() && !e.inGrace(l.stuckSince) && e.Work.LastTimedOut && l.stuckKind == kind {
			return l.stuckSince, kind
		}
		since := e.stuckSince(kind)
		if !since.IsZero() {
			return since, kind
		}
	}
	return time.Time{}, ""
}

// stuckSince gives each job twice the time of its kind's slowest recent success,
// or a backlog of slow jobs would be an incident between every two of them.
func (e Evidence) stuckSince(kind string) time.Time {
	runs := runsOf(kind, e.Work.Running)
	movedAt := e.line.movedAt
	if kind != "" {
		movedAt = e.line.kindMovedAt[kind]
	}
	if len(runs) == 0 || e.Now.Sub(movedAt) < shortestStall {
		return time.Time{}
	}
	for _, run := range runs {
		usual := max(e.Work.Attempts[run.Kind].Longest, e.pastOf(run.Kind).Longest)
		if run.Took < max(shortestStall, 2*usual) {
			return time.Time{}
		}
		movedAt = Later(movedAt, e.Now.Add(-run.Took))
	}
	return movedAt
}

// shortestStall spans two polls, so that even with no grace period one look is never enough.
const shortestStall = 1500 * time.Millisecond
