package adopt

import (
	"cmp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// mapWatching completes the mapping of a watched table.
func (p *planner) mapWatching() {
	given := p.options
	w := &p.mapping.Watching
	if !p.mapping.Watch {
		if given.Lane+given.StuckAfter != "" {
			p.refuse("--lane and --stuck-after are for a table that another program works; add --watch, or leave them out")
		}
		return
	}
	if w.Preset == "" {
		p.mapRunningRows()
	}
	if isNone(given.StuckAfter) {
		w.StuckAfter = mapping.NeverStuck
	} else if given.StuckAfter != "" {
		w.StuckAfter = text.Squeeze(given.StuckAfter)
		limit, err := duration.Parse(w.StuckAfter)
		if strings.Contains(w.StuckAfter, "d") { // The stored format has no days.
			w.StuckAfter = limit.String()
		}
		if err != nil || limit <= 0 {
			p.refuse("--stuck-after %q is not a positive duration, such as 30m, 12h or 2d", given.StuckAfter)
		}
		if w.Reading.Running.Rows == (mapping.Rows{}) {
			p.refuse("--stuck-after needs to know which rows are running; give --running with a status, or --locked-at with a column")
		}
	}
	p.mapLane()
}

// mapRunningRows says which rows of a table with no preset are running, and since when.
func (p *planner) mapRunningRows() {
	m := &p.mapping
	running := &m.Watching.Reading.Running
	since := cmp.Or(m.LockedAt, m.StartedAt, m.UpdatedAt)
	statuses := p.runningStatuses()
	switch {
	case len(statuses) > 0:
		running.Where = mapping.Status{Column: m.Status.Column, Ready: statuses}.ReadySQL()
		since = cmp.Or(since, p.plainStartTime())
		running.Indexed = library{p.table}.indexed(m.Status.Column) && !slices.ContainsFunc(p.table.Indexes, isPartial)
	case m.LockedAt != "":
		running.Where = p.column(LockedAt).Set()
		for _, ended := range []string{m.FinishedAt, m.DoneAt, m.FailedAt} {
			if ended != "" {
				running.Where += " AND " + mapping.Quote(ended) + " IS NULL"
			}
		}
	default:
		return
	}
	if since != "" {
		running.Since = mapping.Quote(since)
	}
}

// runningStatuses need less evidence than in a table that is worked, since they are never written.
func (p *planner) runningStatuses() []string {
	status := p.mapping.Status
	if status.Running != "" {
		return []string{status.Running}
	}
	found := xslices.Filter(status.Other, runningWords.has)
	if c := p.column(Status); len(found) == 0 && c.Class == survey.Text && len(c.Labels()) == 0 {
		// No row is running just now, and nothing lists the values.
		return xslices.Filter([]string{"running", "processing", "in_progress"}, func(value string) bool {
			return !slices.Contains(status.Ready, value) && !slices.Contains(status.Other, value) && value != status.Done
		})
	}
	return found
}

func isPartial(index survey.Index) bool { return index.Predicate != "" }

// plainStartTime returns a column whose name says that a claim sets it. Only such
// names will do, since an older time would make every running row look stuck.
func (p *planner) plainStartTime() string {
	for _, name := range []string{"lockedat", "claimedat", "attemptedat", "startedat", "updatedat"} {
		for _, c := range p.free() {
			if key(c.Name) == name && c.Class == survey.Timestamp && (name == "updatedat" || !c.NotNull && c.Default == "") {
				return c.Name
			}
		}
	}
	return ""
}

func (p *planner) mapLane() {
	w := &p.mapping.Watching
	given := p.options.Lane
	if given == "" {
		return
	}
	if isNone(given) {
		w.Lane = ""
		return
	}
	lane := p.find("lane", given)
	if lane.Name == w.Lane {
		return
	}
	if lane.Class == survey.JSON || lane.Name == p.mapping.ID || lane.Unique {
		p.refuse("--lane cannot be %q: name a column that many jobs share, such as the queue's name", lane.Name)
	}
	reading := &w.Reading
	w.Lane = lane.Name
	reading.Ranges = nil
	reading.Unheld = ""
	reading.LaneName = ""
	reading.OneLine = false
	if reading.Running.Lane != "" {
		reading.Running.Lane = `(SELECT j.` + mapping.Quote(lane.Name) + `::text FROM ` + p.mapping.Table.SQL() + ` j WHERE j.` +
			mapping.Quote(p.mapping.ID) + ` = ` + mapping.Quote(reading.Running.ID) + `)`
	}
	if w.Preset == "" {
		p.rangeByLane(lane)
	}
}

// rangeByLane reads each lane through an index that starts with it, if there is one.
func (p *planner) rangeByLane(lane *column) {
	m := &p.mapping
	waiting := ""
	if m.Due == "" {
		waiting = m.Status.ReadySQL()
	}
	byLaneIndex, found := xslices.Find(p.table.Indexes, func(index survey.Index) bool {
		return len(index.Keys) > 1 && index.Keys[0].Column == lane.Name && index.Keys[1].Column != m.Status.Column &&
			index.Position("") < 0 && (index.Predicate == "" || m.Due == "" && p.holdsWaiting(index))
	})
	if !found {
		p.note("Each poll reads all due rows to tell the lanes apart. If there may be many, run this and adopt again: %s",
			m.SuggestedIndex(lane.Name))
		return
	}
	var order []string
	for _, k := range byLaneIndex.Keys[1:] {
		direction, nulls := " ASC", " NULLS LAST"
		if k.Descending {
			direction = " DESC"
		}
		if k.NullsFirst {
			nulls = " NULLS FIRST"
		}
		order = append(order, mapping.Quote(k.Column)+direction+nulls)
	}
	byLane := mapping.Range{Rows: where(waiting), Keys: []string{lane.Name}, Due: m.DueSQL(), Order: strings.Join(order, ", ")}
	m.Watching.Reading.Ranges = []mapping.Range{byLane}
	if !lane.NotNull {
		m.Watching.Reading.Ranges = append(m.Watching.Reading.Ranges, mapping.Range{
			Rows: where(survey.All(waiting, mapping.Quote(lane.Name)+" IS NULL")),
			Due:  byLane.Due, Order: mapping.Quote(lane.Name) + ", " + byLane.Order,
		})
	}
}
