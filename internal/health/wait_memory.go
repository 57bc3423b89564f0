package health

import "time"

// WaitMemory remembers since when each of the next jobs has been waiting. One snapshot
// cannot tell a job that has just arrived from one that will never be taken.
type WaitMemory struct {
	since map[Waiting]time.Time
}

// Update takes in a snapshot.
func (w *WaitMemory) Update(snapshot Snapshot, now time.Time) {
	since := make(map[Waiting]time.Time, len(snapshot.Head))
	for _, job := range snapshot.Head {
		since[job] = now
	}
	for job, began := range w.since {
		if _, waits := since[job]; waits {
			since[job] = began
		}
	}
	w.since = since
}

// PassedOver returns the jobs of handled kinds that were already waiting when a
// claim came back short. They are overdue once claims have done so for a whole grace period.
func (w *WaitMemory) PassedOver(shortClaim time.Time, grace time.Duration, handled func(kind string) bool) Leftovers {
	passed := func(before time.Time) Leftovers {
		return w.leftovers(func(job Waiting, since time.Time) bool { return handled(job.Kind) && since.Before(before) })
	}
	if left := passed(shortClaim.Add(-max(grace, time.Second))); len(left.IDs) > 0 {
		left.Overdue = true
		return left
	}
	return passed(shortClaim)
}

func (w *WaitMemory) leftovers(matches func(Waiting, time.Time) bool) Leftovers {
	var left Leftovers
	for job, since := range w.since {
		if matches(job, since) {
			left.IDs, left.Since = append(left.IDs, job.ID), earlier(left.Since, since)
		}
	}
	return left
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
	IDs      []string
	Since    time.Time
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
