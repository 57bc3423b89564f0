package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A crash takes all of a worker's jobs with it, and nothing says which one caused it, if any did. So it uses
// no attempt, and each job counts it. The jobs that were in it are then kept apart, so that only the cause runs out.

// fewestCrashes is the limit of a job with fewer attempts than that: two crashes together, one among a few, and one apart.
const fewestCrashes = 4

// awaitSeatFor is the longest that a job is put off while it must not run beside another.
const awaitSeatFor = 2 * time.Second

var errCrashes = errors.New("the lease expired again and again: each time that the job ran, its worker died, froze or lost its database")

func crashLimit(job jobs.Job) int { return max(job.MaxAttempts, fewestCrashes) }

// afterCrash leaves a job its place the first time. After that, random waits spread the jobs out.
func afterCrash(job jobs.Job, lease store.Expired) store.Outcome {
	s := lease.Setbacks
	if s.Crashes >= crashLimit(job) {
		return store.Outcome{Lease: lease.Lease, Ending: store.Dead, Error: errCrashes.Error(), Why: "crashed"}
	}
	s.Crashes = min(s.Crashes+1, crashLimit(job)-1)
	delay := store.InPlace
	if s.Crashes > 1 {
		delay = rand.N(time.Second << min(s.Crashes, 12))
	}
	return store.Outcome{Lease: lease.Lease, Ending: store.Released, Delay: delay, Setbacks: s, Why: "crashed"}
}

// allSeats is how many jobs that have been in a crash a process can run. Jobs that have been in none need no seat.
const allSeats = 1 << 30

// seatsFor keeps a job apart from the other suspects as it nears its limit: first in tens, and then one at a time.
func seatsFor(crashesLeft int) int64 {
	switch {
	case crashesLeft <= 1:
		return allSeats
	case crashesLeft == 2:
		return allSeats / 10
	default:
		return 1
	}
}

// seat reports whether a claimed job may run now. Its last crash is counted
// beforehand, or it would also count for those that were only claimed and put off.
func (c *claimer) seat(ctx context.Context, a *attempt) bool {
	if a.Setbacks.Crashes == 0 {
		return true
	}
	limit := crashLimit(a.Job)
	seats := seatsFor(limit - a.Setbacks.Crashes)
	if !c.Shared.seats.TryAcquire(seats) {
		c.unseatedAt.Store(time.Now().UnixNano())
		return false
	}
	a.seats = seats
	if seats < allSeats {
		return true
	}
	counted, err := a.table.SetCrashes(ctx, a.Lease(), limit)
	c.noteStart(err)
	return counted
}

// leaveSeats is for attempts whose outcomes are recorded. Until then, they would count the next crash.
func (s *Shared) leaveSeats(attempts []*attempt) {
	var seats int64
	for _, a := range attempts {
		seats += a.seats
	}
	s.seats.Release(seats)
}
