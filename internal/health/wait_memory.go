package health

import "time"

// WaitMemory remembers since when each of the next jobs has been waiting. One snapshot
// cannot tell a job that has just arrived from one that will never be taken.
type WaitMemory struct{ since sightings[Waiting] }

// Update takes in a snapshot.
func (w *WaitMemory) Update(snapshot Snapshot, now time.Time) {
	w.since = w.since.next(snapshot.Head, now)
}

// PassedOver returns the jobs of handled kinds that were already waiting when a
// claim came back short. They are overdue once claims have done so for a whole grace period.
func (w *WaitMemory) PassedOver(shortClaim time.Time, grace time.Duration, handled func(kind string) bool) Leftovers {
	var passed, overdue Rows
	for job, since := range w.since {
		if handled(job.Kind) && since.Before(shortClaim) {
			passed.add(job.ID, since)
			if shortClaim.Sub(since) > max(grace, time.Second) {
				overdue.add(job.ID, since)
			}
		}
	}
	if len(overdue.IDs) > 0 {
		return Leftovers{Rows: overdue, Overdue: true}
	}
	return Leftovers{Rows: passed}
}

// Unhandled returns the waiting kinds that are not handled.
func (w *WaitMemory) Unhandled(handled func(kind string) bool) Unhandled {
	var unhandled Unhandled
	for job, since := range w.since {
		if !handled(job.Kind) {
			unhandled.Kinds, unhandled.Since = append(unhandled.Kinds, job.Kind), earlier(unhandled.Since, since)
		}
	}
	unhandled.Kinds = distinct(unhandled.Kinds)
	return unhandled
}

// Leftovers are due jobs that a claim with room for them passed over.
type Leftovers struct {
	Rows
	Overdue  bool
	Obstacle Obstacle
}

// An Obstacle is what an attempt to lock the leftovers ran into.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	Locked
	Filtered // The rows can be read, but not for update.
)

// Unhandled are due jobs of kinds that no live worker handles.
type Unhandled struct {
	Kinds []string
	Since time.Time
}
