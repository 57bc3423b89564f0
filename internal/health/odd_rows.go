package health

import (
	"fmt"
	"slices"
	"strings"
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

func (r OddRow) id() string { return r.ID }

// FollowOddRows takes in what a step of the scan found. A row keeps its age when it goes from one odd status to another.
func (e *Evidence) FollowOddRows(rows []OddRow) {
	since := map[string]time.Time{}
	for row, first := range e.Odd {
		since[row.ID] = first
	}
	e.Odd = Sightings[OddRow]{}
	for _, row := range rows {
		e.Odd[row] = Earlier(since[row.ID], e.Now)
	}
}

// OddIDs returns the rows that any worker has found odd. The table is scanned a step with each check, and each looks at these again.
func (e Evidence) OddIDs() []string {
	ids := e.Odd.names(OddRow.id)
	for _, t := range e.Troubles {
		if t.Cause == queue.UnknownStatus || t.Cause == queue.Orphaned {
			ids = append(ids, t.Subjects...)
		}
	}
	return ids
}

func checkStatuses(e Evidence) finding {
	odd := e.Odd.where(func(row OddRow) bool { return !row.Orphan })
	statuses := odd.names(func(row OddRow) string { return row.Status })
	found := e.stall(odd.first(), queue.UnknownStatus,
		fmt.Sprintf("%s has %s that will never run, with a status that the mapping does not know: %s.",
			e.Table, count(len(odd), OddLimit, "row"), quoteSome(statuses)),
		"Correct the producer and those rows, or run `canaryq adopt --apply` "+AdmitStatuses(statuses...)+".")
	found.subjects = odd.names(OddRow.id)
	return found
}

// OrphansFix is the advice for rows that are marked as running, and that no worker holds.
const OrphansFix = "Stop any other program that works the table, then run `canaryq adopt --requeue-running --apply`."

func checkOrphans(e Evidence) finding {
	odd := e.Odd.where(func(row OddRow) bool { return row.Orphan })
	found := e.stall(odd.first(), queue.Orphaned,
		fmt.Sprintf("%s has %s marked as running that no worker holds.", e.Table, count(len(odd), OddLimit, "row")),
		OrphansFix)
	found.subjects = odd.names(OddRow.id)
	return found
}

// AdmitStatuses says which of adopt's flags would make these statuses known. No list of values matches a NULL.
func AdmitStatuses(statuses ...string) string {
	var ways []string
	if slices.ContainsFunc(statuses, func(status string) bool { return status != "NULL" }) {
		ways = append(ways, "with the status added to --ready, --steps or --other")
	}
	if slices.Contains(statuses, "NULL") {
		ways = append(ways, "with --null-is-ready if a row with no status should run")
	}
	return strings.Join(ways, ", and ")
}
