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
	source

	Whole  bool // Every row is read, since no index puts each lane's first rows in reach.
	Unheld string
	// Columns are the quoted Keys, Names theirs in cq_keys, and LaneKey the name of the lane's.
	Columns, Names []string
	LaneKey        string
	OneLane        bool // Each value of the keys has only one.
	Front          bool // The first rows will do, whichever lanes they are in.
}

// ranges says where the due rows are. Under a policy PostgreSQL will not search an
// index by an enum, and each skip would read the whole table, so one pass does instead.
func (o *Observer) ranges(filtered bool) (ranges []laneRange) {
	lane, reading := o.Mapping.Watching.Lane, o.Mapping.Watching.Reading
	if len(reading.Ranges) == 0 || filtered {
		for _, branch := range o.Mapping.DueBranches() {
			ranges = append(ranges, laneRange{Range: mapping.Range{Due: branch}, Whole: true})
		}
	} else {
		for _, r := range reading.Ranges {
			ranges = append(ranges, laneRange{Range: r, Unheld: reading.Unheld})
		}
	}
	for i := range ranges {
		r := &ranges[i]
		r.source = o.source(r.Rows)
		for k, key := range r.Keys {
			r.Columns = append(r.Columns, mapping.Quote(key))
			r.Names = append(r.Names, "cq_key_"+strconv.Itoa(k))
			if key == lane {
				r.LaneKey = r.Names[k]
			}
		}
		r.OneLane = lane == "" || r.LaneKey != ""
		r.Front = r.OneLane || r.Scheduled || r.Repeats || reading.OneLine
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
func (o *Observer) readLanes(ctx context.Context, snapshot *health.Snapshot, ranges []laneRange) error {
	heads := make([][]laneRow, len(ranges))
	err := o.SQL.Batch(ctx, func(b *pgx.Batch) {
		for i, r := range ranges {
			head := o.SQL.Bind("lane heads", r, store.Args{"head": health.HeadLength, "window": mapping.WindowSQL})
			store.QueueRows(b, &heads[i], head.SQL, head.Args, pgx.RowToStructByPos)
		}
	})
	if err != nil {
		return err
	}
	all := laneSet{lanes: map[health.LaneKey]health.Lane{}, seen: map[string]bool{}, uncounted: map[health.LaneKey]bool{}}
	for i, r := range ranges {
		backlog, err := o.countBacklog(ctx, r, heads[i])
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
func (r laneRange) longLanes(head []laneRow) (long []string, every bool) {
	if r.Repeats {
		return nil, false
	}
	every = slices.ContainsFunc(head, func(row laneRow) bool { return row.Last || row.Beyond && r.Front && !r.OneLane })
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
	lanes     map[health.LaneKey]health.Lane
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
		lane := s.lanes[key]
		lane.LaneKey = key
		lane.Grace = max(lane.Grace, row.Grace)
		n, long := backlog.jobs[row.Lane]
		switch {
		case !long && !r.Repeats:
			lane.Due++
			s.due++
		case long && !counted[row.Lane]:
			lane.Long, counted[row.Lane] = true, true
			lane.Due += n
			s.uncounted[key] = s.uncounted[key] || backlog.cut
		}
		if !s.seen[row.ID] {
			s.seen[row.ID] = true
			job := health.Waiting{ID: row.ID, Turn: strconv.FormatInt(row.Since.Time.UnixMicro(), 10)}
			lane.Head, lane.Places = append(lane.Head, job), append(lane.Places, len(s.rows))
			s.rows = append(s.rows, headRow{job, row.Since})
		}
		s.lanes[key] = lane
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
	snapshot.Head = snapshot.Head[:min(len(s.rows), health.HeadLength)]
	snapshot.Counts.Due = min(s.due, queue.CountLimit)
}
