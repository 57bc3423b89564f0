package health

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// An Overdue schedule is one whose time has passed, and that has made no job for it.
type Overdue struct {
	Name string
	Due  time.Time
}

// Missed are the schedules that have stayed overdue for a whole grace period or, with none, those that have for longest.
type Missed struct {
	Names []string
	Due   time.Time // Of the first.
	Since time.Time
	Grace time.Duration
	// Problem is what the first one's last try ran into, if this worker made one.
	Problem string
}

// ScheduleMemory remembers since when each schedule has been overdue. One that is
// making up for an outage is behind too, but its time moves on.
type ScheduleMemory struct{ since sightings[Overdue] }

// Update takes in the overdue schedules, the earliest first.
func (t *ScheduleMemory) Update(overdue []Overdue, now time.Time, grace time.Duration) (missed Missed) {
	for i := range overdue {
		overdue[i].Due = overdue[i].Due.UTC()
	}
	t.since = t.since.next(overdue, now)
	missed.Grace = max(grace, 2*shortestStall)
	for _, since := range t.since {
		missed.Since = earlier(missed.Since, since)
	}
	for _, schedule := range overdue {
		if !t.since[schedule].After(later(missed.Since, now.Add(-missed.Grace))) {
			missed.Names, missed.Due = append(missed.Names, schedule.Name), earlier(missed.Due, schedule.Due)
		}
	}
	return missed
}

func checkSchedules(e Evidence) finding {
	missed := e.Missed
	if len(missed.Names) == 0 {
		return finding{}
	}
	why := "Its row in canaryq.schedules may be locked, or a trigger may discard its update."
	if missed.Problem != "" {
		why = "The last try failed: " + missed.Problem + "."
	}
	return finding{grace: missed.Grace, silent: true, common: true, subjects: missed.Names, Verdict: queue.Verdict{
		State: queue.Stalled, Cause: queue.ScheduleMissed, Since: missed.Since, InGrace: e.Now.Sub(missed.Since) < missed.Grace,
		Summary: fmt.Sprintf("Schedule %s was due at %s, and has made no job in %s. %s",
			quoteSome(missed.Names), missed.Due.Format(time.RFC3339), e.Snapshot.Table, why),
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
	dated bool // By the table, so every worker finds the same time.
}

// Update takes in a reading, and whether any worker has been busy. A table that
// shows no job at all is given the benefit of the doubt until now.
func (l *LastArrival) Update(arrivals Arrivals, busy bool, now time.Time) {
	switch {
	case arrivals.Ago != nil:
		l.At, l.dated = later(l.At, now.Add(-*arrivals.Ago)), true
	case l.At.IsZero(), arrivals.Mark != l.mark, arrivals.Partial && busy:
		l.At = now
	}
	l.mark = arrivals.Mark
}

func checkArrivals(e Evidence) finding {
	last := e.LastArrival
	inGrace := e.Now.Sub(last.At) <= e.ExpectJobEvery
	if e.ExpectJobEvery <= 0 || last.At.IsZero() || last.dated && inGrace {
		return finding{}
	}
	return finding{grace: e.ExpectJobEvery, silent: true, common: true, subjects: []string{last.mark}, Verdict: queue.Verdict{
		State: queue.Quiet, Cause: queue.NoArrivals, Since: last.At, InGrace: inGrace,
		Summary: fmt.Sprintf("No job has arrived in %s for %s, and CANARYQ_EXPECT_JOB_EVERY is %s.",
			e.Snapshot.Table, text.Roughly(e.Now.Sub(last.At)), text.Roughly(e.ExpectJobEvery)),
		Fix: "Check that the producer runs, and that it enqueues on this queue and in this database; " +
			"the `queues` command shows where jobs go. If such a gap is normal, raise CANARYQ_EXPECT_JOB_EVERY.",
	}}
}
