package health

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// watching is what a series of snapshots shows of a watched table. It forgets a lane in which nothing waits.
type watching struct {
	lanes    map[LaneKey]laneHistory
	lastSeen time.Time
	// suspects have passed their limit, or have no start time to tell by. The furthest past it comes first.
	suspects []RunningRow
	untimed  Sightings[string]
	searched time.Time // When the whole table last was, for running rows.
}

type laneHistory struct {
	Lane

	waits   Sightings[Waiting]
	moved   time.Time
	started time.Time // The latest start of any of its jobs.
	busy    time.Time // When a running job last explained its wait.
}

// stood is when the lane began to stand.
func (l laneHistory) stood() time.Time { return Later(l.waits.first(), l.moved) }

// since is when it began to stand for no reason.
func (l laneHistory) since() time.Time { return Later(l.stood(), l.busy) }

// pickupTime is how long after a job has arrived a worker may start one that came with it.
const pickupTime = 2 * time.Second

// isBusy reports whether a job that is within its limit may be what fills the lane's workers. The table does not say how
// many slots they have. In one line a job of any lane will do, unless it has overtaken the lane.
func (e Evidence) isBusy(lane laneHistory, running []RunningRow) bool {
	return !lane.Scheduled && !e.Watched.WorkersDead && slices.ContainsFunc(running, func(row RunningRow) bool {
		ahead := e.Watched.OneLine && e.Now.Add(-row.Age).Before(lane.stood().Add(pickupTime))
		return row.Age <= row.Limit && (row.Lane == lane.Name || ahead)
	})
}

// WantsSearch reports, once for each time, that a lane is halfway to an alert which a running row that has not been found would prevent.
func (e *Evidence) WantsSearch() bool {
	for _, lane := range e.watching.lanes {
		if !lane.Scheduled && !e.watching.searched.After(lane.since()) && e.Now.Sub(lane.since()) >= e.StallAfter/2 {
			e.watching.searched = e.Now
			return true
		}
	}
	return false
}

// FollowLanes takes in the snapshot of a watched table, and its running rows.
func (e *Evidence) FollowLanes(running []RunningRow) {
	e.Counts.Running = len(running)
	last := e.watching
	e.watching = watching{lanes: map[LaneKey]laneHistory{}, lastSeen: e.Now, searched: last.searched}
	if e.Held() {
		return
	}
	started := map[LaneKey]time.Time{}
	var untimed []string
	running = slices.Clone(running)
	for i := range running {
		row := &running[i]
		key := LaneKey{Name: row.Lane}
		started[key] = Later(started[key], row.Started)
		if row.Started.IsZero() {
			untimed = append(untimed, row.ID)
			row.Age = e.Now.Sub(cmp.Or(last.untimed[row.ID], e.Now))
		}
		if row.Started.IsZero() || row.Age > row.Limit {
			e.watching.suspects = append(e.watching.suspects, *row)
		}
	}
	e.watching.untimed = last.untimed.Next(untimed, e.Now)
	slices.SortStableFunc(e.watching.suspects, func(a, b RunningRow) int { return cmp.Compare(b.Age-b.Limit, a.Age-a.Limit) })

	next := e.watching.lanes
	for _, lane := range e.Watched.Lanes {
		was := last.lanes[lane.LaneKey]
		next[lane.LaneKey] = laneHistory{
			Lane: lane, waits: was.waits.Next(lane.Head, e.Now), moved: was.moved, busy: was.busy,
			started: Later(was.started, started[lane.LaneKey]),
		}
	}
	taken, firstTaken := last.taken(next)
	for key, lane := range next {
		was, known := last.lanes[key]
		// The jobs that workers take from a long lane need not be those of its head.
		movedBehind := was.Long && (lane.started.After(was.started) || lane.Due > 0 && lane.Due < was.Due)
		movedAhead := e.Watched.OneLine && known && firstTaken < was.Places[0]
		if taken[key] || movedBehind || movedAhead {
			lane.moved = e.Now
		}
		if e.isBusy(lane, running) {
			lane.busy = e.Now
		}
		next[key] = lane
	}
}

// taken finds the lanes whose head a job has left after waiting in it, and the first place
// of any such job. One that comes and goes between older ones only overtakes them.
func (w watching) taken(next map[LaneKey]laneHistory) (lanes map[LaneKey]bool, first int) {
	lanes, first = map[LaneKey]bool{}, math.MaxInt
	for key, lane := range w.lanes {
		for i, job := range lane.Head {
			if next[key].waits[job].IsZero() && (lane.Long || lane.waits[job].Before(w.lastSeen)) {
				lanes[key] = true
				first = min(first, lane.Places[i])
			}
		}
	}
	return lanes, first
}
