package health

import (
	"maps"
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// OddLimit is how many odd rows are followed.
const OddLimit = 1000

// An OddRow will never be claimed, and has not finished.
type OddRow struct {
	ID     string
	Status string
	Orphan bool // Marked running with no lease; otherwise its status is unknown.
}

// OddRows are rows that no claim will ever take, and that have not finished.
type OddRows struct {
	Unknown, Orphans Rows
	Statuses         []string // The unknown ones.
}

// Rows are some that share a trouble, and since when the first has had it.
type Rows struct {
	IDs   []string
	Since time.Time
}

func (r *Rows) add(id string, since time.Time) {
	r.IDs, r.Since = append(r.IDs, id), earlier(r.Since, since)
}

// OddRowMemory remembers since when each row has been odd. The table is scanned a part at a time, one step with each check.
type OddRowMemory struct{ since sightings[string] }

// IDs returns the rows that the next step has to look at again, including those that any worker has found.
func (m *OddRowMemory) IDs(troubles []Trouble) []string {
	ids := slices.Collect(maps.Keys(m.since))
	for _, t := range troubles {
		if t.Cause == queue.UnknownStatus || t.Cause == queue.Orphaned {
			ids = append(ids, t.Subjects...)
		}
	}
	return ids
}

// Update takes in what a step found, including the known rows that are still odd.
func (m *OddRowMemory) Update(rows []OddRow, now time.Time) (odd OddRows) {
	since := func(row OddRow) time.Time { return earlier(m.since[row.ID], now) }
	slices.SortStableFunc(rows, func(a, b OddRow) int { return since(a).Compare(since(b)) })
	for _, row := range rows[:min(len(rows), OddLimit)] {
		if row.Orphan {
			odd.Orphans.add(row.ID, since(row))
		} else {
			odd.Unknown.add(row.ID, since(row))
			odd.Statuses = append(odd.Statuses, row.Status)
		}
	}
	m.since = m.since.next(slices.Concat(odd.Unknown.IDs, odd.Orphans.IDs), now)
	odd.Statuses = distinct(odd.Statuses)
	return odd
}
