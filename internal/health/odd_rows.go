package health

import (
	"maps"
	"slices"
	"time"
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
	Unknown  int
	Statuses []string // The unknown ones.
	Orphans  int
	Since    time.Time
}

// OddRowMemory remembers since when each row has been odd. The table is scanned a part at a time, one step with each check.
type OddRowMemory struct{ since map[string]time.Time }

// IDs returns the rows that the next step has to look at again.
func (m *OddRowMemory) IDs() []string { return slices.Collect(maps.Keys(m.since)) }

// Update takes in what a step found, including the known rows that are still odd.
func (m *OddRowMemory) Update(rows []OddRow, now time.Time) OddRows {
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
		if began, known := m.since[row.ID]; known {
			follow(row, began)
		}
	}
	for _, row := range rows {
		if _, followed := since[row.ID]; !followed && len(since) < OddLimit {
			follow(row, now)
		}
	}
	m.since, odd.Statuses = since, distinct(odd.Statuses)
	return odd
}
