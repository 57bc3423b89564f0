package health

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// LaneMemory remembers, for each lane of a watched table, since when its next jobs
// have waited and when it last moved. It forgets a lane in which nothing waits.
type LaneMemory struct {
	lanes    map[LaneKey]*laneHistory
	running  sightings[string] // When each row with no start time was first seen.
	lastSeen time.Time
}

type laneHistory struct {
	Lane

	since   sightings[Waiting]
	moved   time.Time
	started time.Time // The latest start of any of its jobs.
}

// Update takes in a snapshot, and returns what has been neglected for the grace period.
func (l *LaneMemory) Update(watched Watched, running []RunningRow, now time.Time, grace time.Duration) Neglect {
	started := map[LaneKey]time.Time{}
	for _, row := range running {
		key := LaneKey{Name: row.Lane}
		if row.Started.After(started[key]) {
			started[key] = row.Started
		}
	}
	next := make(map[LaneKey]*laneHistory, len(watched.Lanes))
	for _, lane := range watched.Lanes {
		next[lane.LaneKey] = follow(l.lanes[lane.LaneKey], lane, started[lane.LaneKey], now)
	}
	firstTaken := math.MaxInt
	for key, last := range l.lanes {
		place := last.firstTaken(next[key], l.lastSeen)
		lane := next[key]
		if lane != nil && place < math.MaxInt {
			lane.moved = now
		}
		firstTaken = min(firstTaken, place)
	}
	var stalled []StalledLane
	for key, lane := range next {
		last := l.lanes[key]
		if watched.OneLine && last != nil && firstTaken < last.Head[0].Place {
			lane.moved = now
		}
		stalled = append(stalled, lane.stalled(now.Add(-max(grace, time.Second)-lane.Grace)))
	}
	slices.SortFunc(stalled, func(a, b StalledLane) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Name, b.Name)) })
	l.lanes, l.lastSeen = next, now
	return Neglect{
		Stalled: overdueOrAll(stalled, func(lane StalledLane) bool { return lane.Overdue }),
		Stuck:   overdueOrAll(l.mayBeStuck(running, now), func(row RunningRow) bool { return row.Age > row.Limit }),
	}
}

func overdueOrAll[T any](all []T, isOverdue func(T) bool) []T {
	if !slices.ContainsFunc(all, isOverdue) {
		return all
	}
	return slices.DeleteFunc(all, func(one T) bool { return !isOverdue(one) })
}

// follow carries what is known of a lane over to its new head.
func follow(last *laneHistory, lane Lane, started, now time.Time) *laneHistory {
	if last == nil {
		last = &laneHistory{}
	}
	var head []Waiting
	for _, job := range lane.Head {
		head = append(head, job.Waiting)
	}
	next := &laneHistory{Lane: lane, since: last.since.next(head, now), moved: last.moved, started: later(last.started, started)}
	// The jobs that workers take from a long lane need not be those of its head.
	if last.Long && (started.After(last.started) || lane.Due > 0 && lane.Due < last.Due) {
		next.moved = now
	}
	return next
}

// firstTaken returns the place of the first job that has left the head after
// waiting in it. A job that comes and goes between older ones only overtakes them.
func (m *laneHistory) firstTaken(next *laneHistory, lastSeen time.Time) int {
	for _, job := range m.Head {
		gone := next == nil || next.since[job.Waiting].IsZero()
		if gone && (m.Long || m.since[job.Waiting].Before(lastSeen)) {
			return job.Place
		}
	}
	return math.MaxInt
}

func (m *laneHistory) stalled(before time.Time) StalledLane {
	stalled := StalledLane{Lane: m.Lane}
	for _, since := range m.since {
		stalled.Since = earlier(stalled.Since, later(since, m.moved))
	}
	stalled.Overdue = stalled.Since.Before(before)
	for _, since := range m.since {
		if since.Before(before) || !stalled.Overdue {
			stalled.Jobs++
		}
	}
	if m.Long {
		stalled.Jobs, stalled.More = max(stalled.Jobs, m.Due), m.Due == 0
	}
	return stalled
}

// mayBeStuck returns the rows that have passed their limit, or that have no start time to tell by.
func (l *LaneMemory) mayBeStuck(running []RunningRow, now time.Time) (rows []RunningRow) {
	var untimed []string
	for _, row := range running {
		if row.Started.IsZero() {
			untimed = append(untimed, row.ID)
			row.Age = now.Sub(earlier(l.running[row.ID], now))
		}
		if row.Started.IsZero() || row.Age > row.Limit {
			rows = append(rows, row)
		}
	}
	l.running = l.running.next(untimed, now)
	slices.SortStableFunc(rows, func(a, b RunningRow) int { return cmp.Compare(b.Age-b.Limit, a.Age-a.Limit) })
	return rows
}
