package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// An Overdue schedule is one whose time has passed, and that has made no job for it.
type Overdue struct {
	Name string
	Due  time.Time
}

// checkSchedules names those that have stayed overdue for a whole grace period or, with none, those that have for longest.
func checkSchedules(e Evidence) finding {
	if len(e.Overdue) == 0 {
		return finding{}
	}
	since := e.Overdue.first()
	grace := max(e.StallAfter, 2*shortestStall)
	missed := slices.SortedFunc(maps.Keys(e.Overdue.by(Later(since, e.Now.Add(-grace)))), func(a, b Overdue) int {
		return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Name, b.Name))
	})
	names := xslices.Map(missed, func(o Overdue) string { return o.Name })
	why := "Its row in canaryq.schedules may be locked, or a trigger may discard its update."
	problem := e.ScheduleProblem(names[0])
	if problem != "" {
		why = "The last try failed: " + problem + "."
	}
	return finding{grace: grace, silent: true, common: true, subjects: names, Verdict: queue.Verdict{
		State: queue.Stalled, Cause: queue.ScheduleMissed, Since: since, InGrace: e.Now.Sub(since) < grace,
		Summary: fmt.Sprintf("Schedule %s was due at %s, and has made no job in %s. %s",
			quoteSome(names), missed[0].Due.UTC().Format(time.RFC3339), e.Table, why),
		Fix: "Remove what is in its way, and the missed jobs are made. " +
			"`canaryq schedule list` shows the schedule, which you can also add anew or remove.",
	}}
}

// Arrivals is what a table shows of its newest jobs.
type Arrivals struct {
	// Ago is the time since the newest was made, if the table says.
	Ago *time.Duration
	// Mark changes when a job is added.
	Mark string
	// Partial says that jobs can come and go without changing either.
	Partial bool
}

// LastArrival is when a job last arrived. It is zero before the first update.
type LastArrival struct {
	At    time.Time
	mark  string
	ended int  // Attempts by then.
	dated bool // By the table, so every worker finds the same time.
}

// FollowArrivals takes in a reading. A table that shows no job at all is given the benefit of the doubt until now.
func (e *Evidence) FollowArrivals(arrivals Arrivals) {
	l := &e.LastArrival
	busy := e.Work.Ended != l.ended || e.peersPerSecond() > 0
	switch {
	case arrivals.Ago != nil:
		l.At, l.dated = Later(l.At, e.Now.Add(-*arrivals.Ago)), true
	case l.At.IsZero(), arrivals.Mark != l.mark, arrivals.Partial && busy:
		l.At = e.Now
	}
	l.mark, l.ended = arrivals.Mark, e.Work.Ended
}

func checkArrivals(e Evidence) finding {
	last := e.LastArrival
	inGrace := e.Now.Sub(last.At) <= e.ExpectJobEvery
	if e.FlowFailure != nil || last.At.IsZero() || last.dated && inGrace {
		return finding{}
	}
	return finding{grace: e.ExpectJobEvery, silent: true, common: true, subjects: []string{last.mark}, Verdict: queue.Verdict{
		State: queue.Quiet, Cause: queue.NoArrivals, Since: last.At, InGrace: inGrace,
		Summary: fmt.Sprintf("No job has arrived in %s for %s, and CANARYQ_EXPECT_JOB_EVERY is %s.",
			e.Table, text.Roughly(e.Now.Sub(last.At)), text.Roughly(e.ExpectJobEvery)),
		Fix: "Check that the producer runs, and that it enqueues on this queue and in this database; " +
			"the `queues` command shows where jobs go. If such a gap is normal, raise CANARYQ_EXPECT_JOB_EVERY.",
	}}
}
