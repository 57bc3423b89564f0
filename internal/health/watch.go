package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// Watched is what a snapshot adds for a table that another program works.
type Watched struct {
	Lanes []Lane
	// OneLine says that workers take all lanes in the order of their Places.
	OneLine bool
	// Secured says that policies bind the role on some table that the workers need.
	Secured bool
	// WorkersDead says that the library's processes have stopped showing life, so no row that they left is really running.
	WorkersDead bool
}

// A LaneKey names jobs that wait for the same workers.
type LaneKey struct {
	Name string // Empty if the table has no lanes, or the lane is NULL.
	// Scheduled jobs, of any lane, wait for the library's scheduler.
	Scheduled bool
}

// A Lane is the front of one line of due jobs.
type Lane struct {
	LaneKey

	Head   []Waiting
	Places []int         // Of those, among all the jobs of the snapshot.
	Long   bool          // More jobs wait behind the head.
	Due    int           // How many wait in a long lane; zero if too many to count.
	Grace  time.Duration // Beyond the usual grace period.
}

// A RunningRow is a job that the other program has taken.
type RunningRow struct {
	ID, Lane string
	Started  time.Time     // By the database's clock; zero if the table does not say.
	Age      time.Duration // Since Started.
	Limit    time.Duration // How long it may run.
}

// checkNeeds finds a policy that stops the other program without hiding a row of the job table.
func checkNeeds(e Evidence) queue.Verdict {
	if !e.Watch || e.Catalog == nil || len(e.Catalog.Blinded) == 0 {
		return queue.Verdict{}
	}
	cause := queue.JobsHidden
	if len(e.Catalog.Blinded) == 1 && e.Catalog.Blinded[0] == e.Catalog.Table {
		cause = queue.UpdatesHidden
	}
	return e.hiddenByPolicy(cause,
		fmt.Sprintf("The workers of %s need %s, where a policy keeps role %s from rows.", e.Table, quoteSome(e.Catalog.Blinded), e.Role))
}

// overdueOrAll keeps what has outlasted its grace or, if nothing has, all that yet may.
func overdueOrAll[T any](all []T, isOverdue func(T) bool) []T {
	return xslices.FilterFirst(all, isOverdue, func(T) bool { return true })
}

// checkLanes reports the lanes that nobody works, and with them any rows that never finish.
func checkLanes(e Evidence) finding {
	graceBegan := func(lane laneHistory) time.Time { return e.Now.Add(-max(e.StallAfter, time.Second) - lane.Grace) }
	isOverdue := func(lane laneHistory) bool { return lane.since().Before(graceBegan(lane)) }
	stalled := overdueOrAll(slices.SortedFunc(maps.Values(e.watching.lanes), func(a, b laneHistory) int {
		return cmp.Or(a.since().Compare(b.since()), cmp.Compare(a.Name, b.Name))
	}), isOverdue)
	if len(stalled) == 0 {
		return finding{}
	}
	var names, fronts []string
	var jobs int
	var more, scheduled, nameless bool
	for _, lane := range stalled {
		waiting := cmp.Or(len(lane.waits.by(graceBegan(lane))), len(lane.waits))
		if lane.Long {
			waiting = max(waiting, lane.Due)
			more = more || lane.Due == 0
		}
		jobs += waiting
		scheduled = scheduled || lane.Scheduled
		fronts = append(fronts, lane.Head[0].ID)
		if lane.Name != "" {
			names = append(names, lane.Name)
		}
		nameless = nameless || lane.Name == "" && !lane.Scheduled
	}
	where := inLanes(names)
	if nameless && where != "" {
		where += ", and among those with no lane"
	}
	limit := jobs + 1
	if more {
		limit = jobs
	}
	summary := fmt.Sprintf("Role %s sees %s in %s that nobody takes%s.",
		e.Role, count(jobs, limit, "due job"), e.Table, where)
	advice := "Check that the program that works this table is running and has room."
	if len(names) > 0 {
		advice = "Check that a worker serves each lane named, and has room. " +
			"If a lane has no worker on purpose, run `canaryq adopt --apply` with a --where that leaves it out."
	}
	if scheduled {
		summary += " Scheduled jobs are past their time, and the library's scheduler has not made them available."
		advice += " Check its leader or dispatcher too."
	}
	summary += e.explain(doctor.Policies) + blockersSummary(e.Blockers)
	stuck := checkStuckRows(e)
	if stuck.State != "" && !stuck.InGrace {
		summary += " " + stuck.Summary
	}
	found := e.stall(stalled[0].since(), queue.NotTaken, summary, e.fix(doctor.Policies, advice))
	found.InGrace, found.grace = !isOverdue(stalled[0]), e.StallAfter+stalled[0].Grace
	found.common, found.subjects = true, fronts
	return found
}

// checkBusyLanes warns of the lanes that running jobs have held up for long. A worker that has died in mid-job can look the same.
func checkBusyLanes(e Evidence) finding {
	busy := xslices.Filter(slices.Collect(maps.Values(e.watching.lanes)), func(l laneHistory) bool { return !l.busy.Before(l.stood()) })
	var since time.Time
	var names, fronts []string
	for _, lane := range overdueOrAll(busy, func(l laneHistory) bool { return e.Now.Sub(l.stood()) > e.MaxWait }) {
		since = Earlier(since, lane.stood())
		fronts = append(fronts, lane.Head[0].ID)
		if lane.Name != "" {
			names = append(names, lane.Name)
		}
	}
	if since.IsZero() || e.MaxWait <= 0 {
		return finding{}
	}
	return finding{grace: e.MaxWait, silent: true, common: true, subjects: fronts, Verdict: queue.Verdict{
		State: queue.Late, Cause: queue.Backlog, Since: since, InGrace: e.Now.Sub(since) <= e.MaxWait,
		Summary: fmt.Sprintf("Due jobs in %s wait behind running ones%s. None has been taken for %s, and CANARYQ_MAX_WAIT is %s.",
			e.Table, inLanes(distinct(names)), text.Roughly(e.Now.Sub(since)), text.Roughly(e.MaxWait)),
		Fix: "Check that a worker still runs those jobs, and add workers if so. If such a wait is fine, raise CANARYQ_MAX_WAIT.",
	}}
}

func checkStuckRows(e Evidence) finding {
	stuck := overdueOrAll(e.watching.suspects, func(row RunningRow) bool { return row.Age > row.Limit })
	if len(stuck) == 0 {
		return finding{}
	}
	var ids, lanes []string
	for _, row := range stuck {
		ids = append(ids, row.ID)
		if row.Lane != "" {
			lanes = append(lanes, row.Lane)
		}
	}
	first := stuck[0]
	found := e.stall(e.Now.Add(-first.Age), queue.RowsStuck,
		fmt.Sprintf("%s has %s stuck as running%s: %s. The first has run for %s, and its limit is %s.", e.Table,
			count(len(stuck), OddLimit, "job"), inLanes(distinct(lanes)), quoteSome(ids),
			text.Roughly(first.Age), text.Roughly(first.Limit)),
		"Check whether a worker still runs them; if none does, retry or fail them with the library's own tools. "+
			"If jobs rightly take this long, run `canaryq adopt --apply` with a longer --stuck-after.")
	found.grace += first.Limit
	found.InGrace = first.Age < found.grace
	found.common, found.subjects = true, ids
	return found
}

func inLanes(names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return ", in lane " + quoteSome(names)
	default:
		return ", in lanes " + quoteSome(names)
	}
}
