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

// fewestCrashes is the limit of a job with fewer attempts than that: two crashes together, and one apart.
const fewestCrashes = 3

// awaitSeatFor is the longest that a job is put off while it must not run beside another.
const awaitSeatFor = 2 * time.Second

var errCrashes = errors.New("the lease expired again and again: each time that the job ran, its worker died, froze or lost its database")

func crashLimit(job jobs.Job) int { return max(job.MaxAttempts, fewestCrashes) }

// afterCrash leaves a job its place the first time. After that, random waits spread the jobs out.
func afterCrash(job jobs.Job, lease store.Expired) store.Outcome {
	s := lease.Setbacks
	if s.Crashes >= crashLimit(job) {
		return store.Outcome{Lease: lease.Lease, Ending: store.Dead, Error: errCrashes.Error()}
	}
	s.Crashes = min(s.Crashes+1, crashLimit(job)-1)
	delay := store.InPlace
	if s.Crashes > 1 {
		delay = rand.N(time.Second << min(s.Crashes, 12))
	}
	return store.Outcome{Lease: lease.Lease, Ending: store.Released, Delay: delay, Setbacks: s}
}

// allSeats is how many jobs that have been in a crash a process can run. One that the next crash would kill
// takes every seat, so that it does not die of another's doing. Jobs that have been in none need no seat.
const allSeats = 1 << 30

// seat reports whether a claimed job may run now. Its last crash is counted
// beforehand, or it would also count for those that were only claimed and put off.
func (c *claimer) seat(ctx context.Context, a *attempt) bool {
	limit := crashLimit(a.Job)
	switch {
	case a.Setbacks.Crashes == 0:
		return true
	case a.Setbacks.Crashes < limit-1:
		return c.Shared.takeSeats(a, 1)
	case !c.Shared.takeSeats(a, allSeats):
		return false
	}
	counted, err := a.table.SetCrashes(ctx, a.Lease(), limit)
	c.noteStart(err)
	return counted
}

func (s *Shared) takeSeats(a *attempt, wanted int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seated+wanted > allSeats {
		return false
	}
	s.seated += wanted
	a.seats = wanted
	return true
}

// leaveSeats is for attempts whose outcomes are recorded. Until then, they would count the next crash.
func (s *Shared) leaveSeats(attempts []*attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range attempts {
		s.seated -= a.seats
	}
}
