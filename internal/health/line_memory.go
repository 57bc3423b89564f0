package health

import (
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// A Line describes the due jobs that a worker could take, and how they have moved.
type Line struct {
	// Since is when it was last empty, and MovedAt when a job last left its front. Both are zero while it is empty.
	Since, MovedAt time.Time
	// StuckSince is set once every slot has been held for longer than a job takes.
	StuckSince time.Time
	StuckKind  string // If only that kind's own slots are.
	Overdue    Overrun
	Waited     time.Duration // By the oldest job.

	// Finishing and Arriving are in jobs a second, over all workers. Arriving is negative if unknown.
	Finishing, Arriving float64
}

// An Overrun is a line whose jobs may have waited for longer than they should.
type Overrun struct {
	Since time.Time
	Grace time.Duration // How long it takes to be sure of that.
	Late  bool
}

// A Depth describes the part of a long line that a snapshot's Head does not reach.
type Depth struct {
	Oldest   time.Time // Zero if the table does not say.
	Arriving float64   // Negative if unknown.
	// Peers is how many attempts the other workers end each second.
	Peers float64
}

// paceWindow is how far back rates are measured.
const paceWindow = time.Minute

type sample struct {
	at         time.Time
	ended, due int
}

// LineMemory follows a [Line] from one snapshot to the next. The zero value is ready.
type LineMemory struct {
	line  Line
	front map[Waiting]bool
	// leftUnexplained says that a job has left the front while no worker seemed to have room for it.
	leftUnexplained bool
	kindMovedAt     map[string]time.Time
	samples         []sample
	overdueAt       time.Time
	restedAt        time.Time
	progressAt      time.Time
}

// Line returns the line as of the last update.
func (m *LineMemory) Line() Line { return m.line }

// Update takes in a check's evidence, and returns the line and this worker's pace.
func (m *LineMemory) Update(e Evidence, handled func(kind string) bool) (Line, queue.Pace) {
	front := map[Waiting]bool{}
	for _, job := range e.Snapshot.Head {
		if handled(job.Kind) && !e.held() && e.Work.Claiming {
			front[job] = true
		}
	}
	moved := m.follow(front, e.Now) || m.leftUnexplained
	// A job that expires or is cancelled leaves the line too, and must not pass for one that was taken.
	nobodyTakes := e.PeersBlocked && e.Work.IsBlocked() && len(m.samples) > 0 && m.samples[len(m.samples)-1].ended == e.Work.Ended
	m.leftUnexplained = moved && nobodyTakes
	switch {
	case len(front) == 0:
		m.line, m.overdueAt = Line{}, time.Time{}
	case m.line.Since.IsZero():
		m.line.Since, m.line.MovedAt = e.Now, e.Now
		m.samples = m.samples[max(len(m.samples)-1, 0):] // An idle spell says nothing of how fast jobs can go.
	case moved && !nobodyTakes:
		m.line.MovedAt = e.Now
	}
	pace := m.measure(e)
	if len(front) > 0 {
		m.line.StuckSince, m.line.StuckKind = m.stuck(e)
		m.line.Waited = min(m.waited(e), e.Now.Sub(e.Work.LimitedAt))
		m.line.Overdue = m.overrun(e)
	}
	return m.line, pace
}

// follow takes in the new front, and reports whether a job has left the last one.
func (m *LineMemory) follow(front map[Waiting]bool, now time.Time) (moved bool) {
	for job := range m.front {
		if !front[job] {
			moved = true
			delete(m.kindMovedAt, job.Kind)
		}
	}
	movedAt := map[string]time.Time{}
	for job := range front {
		movedAt[job.Kind] = earlier(m.kindMovedAt[job.Kind], now)
	}
	m.front, m.kindMovedAt = front, movedAt
	return moved
}

func (m *LineMemory) measure(e Evidence) queue.Pace {
	now := sample{e.Now, e.Work.Ended, e.Snapshot.Counts.Due}
	if len(m.samples) == 0 || m.samples[len(m.samples)-1].ended != now.ended {
		m.progressAt = e.Now
	}
	m.samples = append(m.samples, now)
	for len(m.samples) > 2 && e.Now.Sub(m.samples[1].at) >= paceWindow {
		m.samples = m.samples[1:]
	}
	pace := queue.Pace{Slots: e.Work.Slots, Busy: len(e.Work.Running)}
	first := m.samples[0]
	seconds := e.Now.Sub(first.at).Seconds()
	if seconds > 0 {
		pace.PerSecond = float64(now.ended-first.ended) / seconds
		m.line.Finishing, m.line.Arriving = pace.PerSecond+e.Depth.Peers, e.Depth.Arriving
		if max(first.due, now.due) < queue.CountLimit {
			m.line.Arriving = max(m.line.Finishing+float64(now.due-first.due)/seconds, 0)
		}
	}
	return pace
}

// stuck looks at all of the slots if they are full, and otherwise at those of each kind that has filled its own.
func (m *LineMemory) stuck(e Evidence) (since time.Time, kind string) {
	work, was := e.Work, m.line
	// After a timeout, the next jobs have only taken the places of the last.
	wasStuck := !was.StuckSince.IsZero() && !e.inGrace(was.StuckSince) && work.LastTimedOut
	if work.isFull() {
		if wasStuck && was.StuckKind == "" {
			return was.StuckSince, ""
		}
		return e.stuckSince(was.MovedAt, work.Running), ""
	}
	for _, kind := range work.Holds.FullKinds {
		if wasStuck && was.StuckKind == kind {
			return was.StuckSince, kind
		}
		runs := slices.DeleteFunc(slices.Clone(work.Running), func(run Run) bool { return run.Kind != kind })
		since := e.stuckSince(m.kindMovedAt[kind], runs)
		if !since.IsZero() {
			return since, kind
		}
	}
	return time.Time{}, ""
}

// stuckSince gives each job twice the time of its kind's slowest recent success,
// or a backlog of slow jobs would be an incident between every two of them.
func (e Evidence) stuckSince(movedAt time.Time, runs []Run) time.Time {
	if len(runs) == 0 || e.Now.Sub(movedAt) < shortestStall {
		return time.Time{}
	}
	for _, run := range runs {
		usual := e.Work.Longest[run.Kind]
		for _, success := range e.Successes {
			if success.Kind == run.Kind {
				usual = max(usual, success.Longest)
			}
		}
		if run.Took < max(shortestStall, 2*usual) {
			return time.Time{}
		}
		movedAt = later(movedAt, e.Now.Add(-run.Took))
	}
	return movedAt
}

// shortestStall spans two polls, so that even with no grace period one look is never enough.
const shortestStall = 1500 * time.Millisecond

func (m *LineMemory) waited(e Evidence) time.Duration {
	oldest := e.Snapshot.OldestDue
	if !e.Depth.Oldest.IsZero() {
		oldest = earlier(oldest, e.Depth.Oldest)
	}
	if !oldest.IsZero() {
		return e.Now.Sub(oldest)
	}
	// A table with no times leaves only the line's length to go by.
	return max(e.Now.Sub(m.line.MovedAt), min(e.Now.Sub(m.line.Since), m.line.toFinish(e.Snapshot.Counts.Due)))
}

// toFinish is how long so many jobs take at the present rate, or zero if none finishes.
func (l Line) toFinish(jobs int) time.Duration { return atRate(jobs, l.Finishing) }

func atRate(jobs int, perSecond float64) time.Duration {
	if perSecond <= 0 {
		return 0
	}
	return time.Duration(min(float64(jobs)/perSecond, 1e9) * float64(time.Second))
}

// overrun does not go by a job's due time alone: one that was backdated, or
// that sat out a pause, is old without having been in line.
func (m *LineMemory) overrun(e Evidence) Overrun {
	line := m.line
	if len(e.Work.Holds.Rests) > 0 {
		m.restedAt = e.Now
	}
	toFinish := line.toFinish(e.Snapshot.Counts.Due)
	switch {
	case e.MaxWait <= 0:
		return Overrun{}
	case line.Overdue.Late && line.Waited > e.MaxWait*3/4: // A wait that hovers at the limit is one incident.
		return line.Overdue
	case line.Waited <= e.MaxWait:
		m.overdueAt = time.Time{}
		// In a table with no times, a line that does not drain may be older than this worker.
		if e.Snapshot.OldestDue.IsZero() && (toFinish == 0 && line.MovedAt.Equal(line.Since) || toFinish > e.MaxWait) {
			return Overrun{Since: line.Since, Grace: e.MaxWait}
		}
		return Overrun{}
	}
	m.overdueAt = earlier(m.overdueAt, e.Now)
	// A handler that asks for rests sets the pace itself, as long as it takes some jobs.
	if e.Now.Sub(m.restedAt) < paceWindow && e.Now.Sub(m.progressAt) < e.MaxWait {
		return Overrun{}
	}
	toConfirm := max(min(e.StallAfter, e.MaxWait/4), shortestStall/3)
	untilSlow := e.MaxWait - toFinish - m.overdueAt.Sub(line.Since)
	grace := max(toConfirm, untilSlow)
	return Overrun{Since: m.overdueAt, Grace: grace, Late: e.Now.Sub(m.overdueAt) >= grace}
}
