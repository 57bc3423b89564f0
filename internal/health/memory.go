package health

import (
	"maps"
	"slices"
	"time"
)

// Waits remembers since when each of the next jobs has been waiting. One snapshot
// cannot tell a job that has just arrived from one that will never be taken.
type Waits struct {
	since map[Waiting]time.Time
}

// Update takes in a snapshot.
func (w *Waits) Update(snapshot Snapshot, now time.Time) {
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
func (w *Waits) PassedOver(shortClaim time.Time, grace time.Duration, handled func(kind string) bool) Leftovers {
	passed := func(before time.Time) Leftovers {
		return w.leftovers(func(job Waiting, since time.Time) bool { return handled(job.Kind) && since.Before(before) })
	}
	if left := passed(shortClaim.Add(-max(grace, time.Second))); len(left.IDs) > 0 {
		left.Overdue = true
		return left
	}
	return passed(shortClaim)
}

func (w *Waits) leftovers(matches func(Waiting, time.Time) bool) Leftovers {
	var left Leftovers
	for job, since := range w.since {
		if matches(job, since) {
			left.IDs, left.Since = append(left.IDs, job.ID), earlier(left.Since, since)
		}
	}
	return left
}

// Unhandled returns the waiting kinds that are not handled.
func (w *Waits) Unhandled(handled func(kind string) bool) Unhandled {
	var unhandled Unhandled
	for job, since := range w.since {
		if !handled(job.Kind) {
			unhandled.Kinds, unhandled.Since = append(unhandled.Kinds, job.Kind), earlier(unhandled.Since, since)
		}
	}
	unhandled.Kinds = distinct(unhandled.Kinds)
	return unhandled
}

// OddLimit is how many odd rows are followed.
const OddLimit = 1000

// An OddRow will never be claimed, and has not finished.
type OddRow struct {
	ID     string
	Status string
	Orphan bool // Marked running with no lease; otherwise its status is unknown.
}

// Suspects remembers odd rows from one step of the scan to the next.
type Suspects struct{ since map[string]time.Time }

// IDs returns the rows that the next step has to snapshot at again.
func (s *Suspects) IDs() []string { return slices.Collect(maps.Keys(s.since)) }

// Update takes in what a step found, the suspects that are still odd included.
func (s *Suspects) Update(rows []OddRow, now time.Time) OddRows {
	var odd OddRows
	since := make(map[string]time.Time)
	follow := func(row OddRow, began time.Time) {
		since[row.ID], odd.Since = began, earlier(odd.Since, began)
		if row.Orphan {
			odd.Orphans++
		} else {
			odd.Unknown++
			odd.Statuses = append(odd.Statuses, row.Status)
		}
	}
	for _, row := range rows {
		if began, known := s.since[row.ID]; known {
			follow(row, began)
		}
	}
	for _, row := range rows {
		if _, followed := since[row.ID]; !followed && len(since) < OddLimit {
			follow(row, now)
		}
	}
	s.since, odd.Statuses = since, distinct(odd.Statuses)
	return odd
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func distinct(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}
