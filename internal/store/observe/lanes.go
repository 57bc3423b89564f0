package observe

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/queue"
)

// A laneRange is one statement's worth of due rows.
type laneRange struct {
	mapping.Range

	whole  bool // Every row is read, since no index puts each lane's first rows in reach.
	unheld string
}

// ranges says where the due rows are. Under a policy PostgreSQL will not search an
// index by an enum, and each skip would read the whole table, so one pass does instead.
func (w Watcher) ranges(filtered bool) []laneRange {
	var ranges []laneRange
	if reading := w.Mapping.Watching.Reading; len(reading.Ranges) > 0 && !filtered {
		for _, r := range reading.Ranges {
			ranges = append(ranges, laneRange{Range: r, unheld: reading.Unheld})
		}
		return ranges
	}
	for _, branch := range w.Mapping.DueBranches() {
		ranges = append(ranges, laneRange{Range: mapping.Range{Due: branch}, whole: true})
	}
	return ranges
}

type laneRow struct {
	ID, Lane string
	Since    pgtype.Timestamptz
	Grace    time.Duration
	Beyond   bool // It is one more than a head holds, and only shows that there are more.
	Last     bool // It fills the window, so any lane may go on behind it.
}

// readLanes adds each lane's head to the snapshot, and counts the jobs of those that are longer.
func (w Watcher) readLanes(ctx context.Context, snapshot *health.Snapshot, ranges []laneRange) error {
	heads := make([][]laneRow, len(ranges))
	err := w.DB.Batch(ctx, w.Settings, func(b *pgx.Batch) {
		for i, r := range ranges {
			store.QueueRows(b, &heads[i], w.headSQL(r), nil, pgx.RowToStructByPos)
		}
	})
	if err != nil {
		return err
	}
	all := laneSet{queue: w.Queue, index: map[health.LaneKey]int{}, seen: map[string]bool{}, uncounted: map[health.LaneKey]bool{}}
	for i, r := range ranges {
		backlog, err := w.countBacklog(ctx, r, heads[i])
		if err != nil {
			return err
		}
		all.add(r, heads[i], backlog)
	}
	all.describe(snapshot)
	return nil
}

// longLanes names the lanes that have more rows in a range than were read.
// With every, reading stopped short for all of them, and more lanes may lie behind.
func (w Watcher) longLanes(r laneRange, head []laneRow) (long []string, every bool) {
	if r.Repeats {
		return nil, false
	}
	every = slices.ContainsFunc(head, func(row laneRow) bool { return row.Last || row.Beyond && w.readsFront(r) && !w.holdsOneLane(r) })
	for _, row := range head {
		if every || row.Beyond {
			long = append(long, row.Lane)
		}
	}
	slices.Sort(long)
	return slices.Compact(long), every
}

// A laneSet puts the heads of all ranges together by lane.
type laneSet struct {
	queue string

	lanes     []health.Lane
	index     map[health.LaneKey]int
	uncounted map[health.LaneKey]bool
	rows      []headRow
	seen      map[string]bool
	due       int
}

func (s *laneSet) add(r laneRange, head []laneRow, backlog backlog) {
	s.due += backlog.total
	counted := map[string]bool{}
	for _, row := range head {
		if row.Beyond {
			continue
		}
		key := health.LaneKey{Name: row.Lane}
		if r.Scheduled {
			key = health.LaneKey{Scheduled: true}
		}
		if _, ok := s.index[key]; !ok {
			s.index[key], s.lanes = len(s.lanes), append(s.lanes, health.Lane{LaneKey: key})
		}
		lane := &s.lanes[s.index[key]]
		lane.Grace = max(lane.Grace, row.Grace)
		switch n, long := backlog.jobs[row.Lane]; {
		case !long && !r.Repeats:
			lane.Due, s.due = lane.Due+1, s.due+1
		case long && !counted[row.Lane]:
			lane.Long, lane.Due, counted[row.Lane] = true, lane.Due+n, true
			s.uncounted[key] = s.uncounted[key] || backlog.cut
		}
		if !s.seen[row.ID] {
			s.seen[row.ID] = true
			job := health.Waiting{ID: row.ID, Kind: s.queue, Turn: strconv.FormatInt(row.Since.Time.UnixMicro(), 10)}
			lane.Head = append(lane.Head, health.Queued{Waiting: job, Place: len(s.rows)})
			s.rows = append(s.rows, headRow{ID: job.ID, Kind: job.Kind, Turn: job.Turn, Since: row.Since})
		}
	}
}

func (s *laneSet) describe(snapshot *health.Snapshot) {
	for _, lane := range s.lanes {
		if s.uncounted[lane.LaneKey] {
			lane.Due = 0
		}
		if len(lane.Head) > 0 {
			snapshot.Watched.Lanes = append(snapshot.Watched.Lanes, lane)
		}
	}
	snapshot.Head, snapshot.OldestDue = waiting(s.rows)
	snapshot.Head, snapshot.Counts.Due = snapshot.Head[:min(len(s.rows), health.HeadLength)], min(s.due, queue.CountLimit)
}
