package health

import (
	"fmt"
	"time"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// supplyChecks find jobs that should exist and do not.
var supplyChecks = []check{checkSchedules, checkArrivals}

type supplyFacts struct {
	Missed      Missed
	LastArrival time.Time
}

// An Overdue schedule is one whose time has passed, and that has made no job for it.
type Overdue struct {
	Name string
	Due  time.Time
}

// Missed are the schedules that have stayed overdue for a whole grace period.
type Missed struct {
	Names []string
	Due   time.Time // Of the first.
	Since time.Time
	// Problem is what the first one's last try ran into, if this worker made one.
	Problem string
}

// ScheduleMemory remembers since when each schedule has been overdue. One that is
// making up for an outage is behind too, but its time moves on.
type ScheduleMemory struct{ since map[Overdue]time.Time }

// Update takes in the overdue schedules, the earliest first.
func (t *ScheduleMemory) Update(overdue []Overdue, now time.Time, grace time.Duration) (missed Missed) {
	since := make(map[Overdue]time.Time, len(overdue))
	for _, schedule := range overdue {
		schedule.Due = schedule.Due.UTC()
		if since[schedule] = earlier(t.since[schedule], now); now.Sub(since[schedule]) < max(grace, 2*shortestStall) {
			continue
		}
		if missed.Names = append(missed.Names, schedule.Name); len(missed.Names) == 1 {
			missed.Due, missed.Since = schedule.Due, since[schedule]
		}
	}
	t.since = since
	return missed
}

func checkSchedules(e Evidence) queue.Verdict {
	missed := e.Missed
	if len(missed.Names) == 0 {
		return queue.Verdict{}
	}
	why := "Its row in canaryq.schedules may be locked, or a trigger may discard its update."
	if missed.Problem != "" {
		why = "The last try failed: " + missed.Problem + "."
	}
	return queue.Verdict{
		State: queue.Stalled, Cause: queue.ScheduleMissed, Since: missed.Since,
		Summary: fmt.Sprintf("Schedule %s was due at %s, and has made no job in %s. %s",
			quoteSome(missed.Names), missed.Due.Format(time.RFC3339), e.Snapshot.Table, why),
		Fix: "Remove what is in its way, and the missed jobs are made. `canaryq schedule list` shows the schedule, which you can also add anew or remove.",
	}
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

// ArrivalMemory remembers when a job last arrived. The zero value is ready.
type ArrivalMemory struct {
	last time.Time
	mark string
}

// Last returns the time of the last arrival, or zero before the first update.
func (m *ArrivalMemory) Last() time.Time { return m.last }

// Update takes in a reading, and whether any worker has been busy. A table that
// shows no job at all is given the benefit of the doubt until now.
func (m *ArrivalMemory) Update(arrivals Arrivals, busy bool, now time.Time) {
	switch {
	case arrivals.Ago != nil:
		m.last = later(m.last, now.Add(-*arrivals.Ago))
	case m.last.IsZero(), arrivals.Mark != m.mark, arrivals.Partial && busy:
		m.last = now
	}
	m.mark = arrivals.Mark
}

func checkArrivals(e Evidence) queue.Verdict {
	if e.ExpectJobEvery <= 0 || e.LastArrival.IsZero() || e.Now.Sub(e.LastArrival) <= e.ExpectJobEvery {
		return queue.Verdict{}
	}
	return queue.Verdict{
		State: queue.Quiet, Cause: queue.NoArrivals, Since: e.LastArrival.Add(e.ExpectJobEvery),
		Summary: fmt.Sprintf("No job has arrived in %s for %s, and CANARYQ_EXPECT_JOB_EVERY is %s.",
			e.Snapshot.Table, text.Roughly(e.Now.Sub(e.LastArrival)), text.Roughly(e.ExpectJobEvery)),
		Fix: "Check that the producer runs, and that it enqueues on this queue and in this database; the `queues` command shows where jobs go. " +
			"If such a gap is normal, raise CANARYQ_EXPECT_JOB_EVERY.",
	}
}
