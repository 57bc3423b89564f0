package health

import (
	"slices"
	"time"
)

// A SuccessMemory keeps when each kind that seems to fail last succeeded on any worker.
// The table is asked only for its latest jobs, and those of other kinds soon push that one out.
type SuccessMemory struct{ last map[string]time.Time }

// Update returns the successes found, and those that were found earlier for the kinds of the streaks.
func (m *SuccessMemory) Update(found []Success, streaks []Streak, now time.Time) []Success {
	last := map[string]time.Time{}
	for _, streak := range streaks {
		for _, kind := range streak.Kinds {
			if i := slices.IndexFunc(found, func(s Success) bool { return s.Kind == kind }); i >= 0 {
				last[kind] = now.Add(-found[i].Ago)
			} else if at, known := m.last[kind]; known {
				last[kind], found = at, append(found, Success{Kind: kind, Ago: now.Sub(at)})
			}
		}
	}
	m.last = last
	return found
}
