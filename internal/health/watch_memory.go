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
	running  map[string]time.Time // When each row with no start time was first seen.
	lastSeen time.Time
}

type laneHistory struct {
	Lane

	since   map[Waiting]time.Time
	moved   time.Time
	started time.Time // The latest start of any of its jobs.
}

// Update takes in a snapshot, and returns what has been neglected for the grace period.
func (l *LaneMemory) Update(watched Watched, running []RunningRow, now time.Time, grace time.Duration) Neglect {
	started := map[LaneKey]time.Time{}
	for _, row := range running {
		if key := (LaneKey{Name: row.Lane}); row.Started.After(started[key]) {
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
		if lane := next[key]; lane != nil && place < math.MaxInt {
			lane.moved = now
		}
		firstTaken = min(firstTaken, place)
	}
	var neglect Neglect
	for key, lane := range next {
		if last := l.lanes[key]; watched.OneLine && last != nil && firstTaken < last.Head[0].Place {
			lane.moved = now
		}
		if stalled := lane.stalled(now.Add(-max(grace, time.Second) - lane.Grace)); stalled.Jobs > 0 {
			neglect.Stalled = append(neglect.Stalled, stalled)
		}
	}
	slices.SortFunc(neglect.Stalled, func(a, b StalledLane) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Name, b.Name)) })
	l.lanes, l.lastSeen = next, now
	neglect.Stuck = l.stuck(running, now)
	return neglect
}

// follow carries what is known of a lane over to its new head.
func follow(last *laneHistory, lane Lane, started, now time.Time) *laneHistory {
	if last == nil {
		last = &laneHistory{}
	}
	next := &laneHistory{Lane: lane, since: make(map[Waiting]time.Time, len(lane.Head)), moved: last.moved, started: last.started}
	for _, job := range lane.Head {
		next.since[job.Waiting] = cmp.Or(last.since[job.Waiting], now)
	}
	startedAnother := started.After(last.started)
	if startedAnother {
		next.started = started
	}
	// The jobs that workers take from a long lane need not be those of its head.
	if last.Long && (startedAnother || lane.Due > 0 && lane.Due < last.Due) {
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
	stalled := StalledLane{LaneKey: m.LaneKey}
	for _, since := range m.since {
		if since.Before(before) && m.moved.Before(before) {
			stalled.Jobs, stalled.Since = stalled.Jobs+1, earlier(stalled.Since, since)
		}
	}
	if m.Long && stalled.Jobs > 0 {
		stalled.Jobs, stalled.More = max(stalled.Jobs, m.Due), m.Due == 0
	}
	return stalled
}

func (l *LaneMemory) stuck(running []RunningRow, now time.Time) []StuckRow {
	var stuck []StuckRow
	seen := map[string]time.Time{}
	for _, row := range running {
		if row.Started.IsZero() {
			seen[row.ID] = cmp.Or(l.running[row.ID], now)
			row.Age = now.Sub(seen[row.ID])
		}
		if row.Age > row.Limit {
			stuck = append(stuck, StuckRow{RunningRow: row, Since: now.Add(row.Limit - row.Age)})
		}
	}
	l.running = seen
	slices.SortStableFunc(stuck, func(a, b StuckRow) int { return a.Since.Compare(b.Since) })
	return stuck
}
