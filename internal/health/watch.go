package health

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// watchChecks judge a table that another program works.
var watchChecks = []check{checkWatched}

type watchFacts struct{ Neglect Neglect }

// Watched is what a snapshot adds for a table that another program works.
type Watched struct {
	Lanes []Lane
	// OneLine says that workers take all lanes in the order of the jobs' Place.
	OneLine bool
	// Secured says that policies bind the role on some table that the workers need.
	Secured bool
	// Rules changes whenever the policies or grants of those tables do.
	Rules string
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

	Head  []Queued
	Long  bool          // More jobs wait behind the head.
	Due   int           // How many wait in a long lane; zero if too many to count.
	Grace time.Duration // Beyond the usual grace period.
}

// A Queued job is due, and has a place among all the jobs of its snapshot.
type Queued struct {
	Waiting

	Place int
}

// A RunningRow is a job that the other program has taken.
type RunningRow struct {
	ID, Lane string
	Started  time.Time     // By the database's clock; zero if the table does not say.
	Age      time.Duration // Since Started.
	Limit    time.Duration // How long it may run.
}

// Neglect is what only a series of snapshots shows of a watched table.
type Neglect struct {
	Stalled []StalledLane // The longest stalled first.
	Stuck   []StuckRow    // The longest stuck first.
}

// A StalledLane has had due jobs for a whole grace period, and has not moved.
type StalledLane struct {
	LaneKey

	Jobs  int
	More  bool // Jobs is only as many as were followed.
	Since time.Time
}

// A StuckRow has been running for longer than its limit.
type StuckRow struct {
	RunningRow

	Since time.Time // When it passed the limit.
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
	return queue.Verdict{
		State: queue.Blind, Cause: cause, Fix: e.policyCure(),
		Summary: fmt.Sprintf("The workers of %s need %s, where a policy keeps role %s from rows.%s",
			e.Snapshot.Table, quoteSome(e.Catalog.Blinded), e.Snapshot.Role, e.explain(doctor.Policies)),
	}
}

// checkWatched reports the lanes that nobody works and the rows that never finish, both at once if there are both.
func checkWatched(e Evidence) queue.Verdict {
	lanes, stuck := e.stalledLanes(), e.stuckRows()
	if lanes.State == "" {
		return stuck
	}
	if stuck.State != "" {
		lanes.Summary += " " + stuck.Summary
	}
	return lanes
}

func (e Evidence) stalledLanes() queue.Verdict {
	stalled := e.Neglect.Stalled
	if len(stalled) == 0 {
		return queue.Verdict{}
	}
	var names []string
	var jobs int
	var more, scheduled, nameless bool
	for _, lane := range stalled {
		jobs, more, scheduled = jobs+lane.Jobs, more || lane.More, scheduled || lane.Scheduled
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
	summary := fmt.Sprintf("Role %s sees %s in %s that nobody takes%s.", e.Snapshot.Role, count(jobs, limit, "due job"), e.Snapshot.Table, where)
	advice := "Check that the program that works this table is running and has room."
	if len(names) > 0 {
		advice = "Check that a worker serves each lane named, and has room. If a lane has no worker on purpose, run `canaryq adopt --apply` with a --where that leaves it out."
	}
	if scheduled {
		summary += " Scheduled jobs are past their time, and the library's scheduler has not made them available."
		advice += " Check its leader or dispatcher too."
	}
	return e.stall(stalled[0].Since, queue.NotTaken, summary+e.explain(doctor.Policies)+blockersSummary(e.Blockers), e.cure(doctor.Policies, advice))
}

func (e Evidence) stuckRows() queue.Verdict {
	stuck := e.Neglect.Stuck
	if len(stuck) == 0 {
		return queue.Verdict{}
	}
	var ids, lanes []string
	for _, row := range stuck {
		ids = append(ids, row.ID)
		if row.Lane != "" {
			lanes = append(lanes, row.Lane)
		}
	}
	return e.stall(stuck[0].Since, queue.RowsStuck,
		fmt.Sprintf("%s has %s stuck as running%s: %s. The first has run for %s, and its limit is %s.", e.Snapshot.Table,
			count(len(stuck), OddLimit, "job"), inLanes(distinct(lanes)), quoteSome(ids), text.Roughly(stuck[0].Age), text.Roughly(stuck[0].Limit)),
		"Check whether a worker still runs them; if none does, retry or fail them with the library's own tools. "+
			"If jobs rightly take this long, run `canaryq adopt --apply` with a longer --stuck-after.")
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
