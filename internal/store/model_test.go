package store_test

import (
	"cmp"
	"math"
	"slices"

	"github.com/canaryq/canaryq/jobs"
)

// A model has the rules for keys, expiry, dependencies, order, suspension, retry and cancel. Its time is in ticks.
type model struct {
	now     int
	ordered bool
	jobs    []*modelJob // By id.
}

// queued stands for both scheduled and ready, which differ only in their run time.
const queued jobs.State = "queued"

// defaultDebounceMax is CANARYQ_MAX_WAIT.
const defaultDebounceMax = 3

// A request's zero expiry is never, and its zero debounceMax is the default.
type request struct {
	number                    int // Its payload.
	queue, group              string
	uniqueKey, debounceKey    string
	sequenceKey               string
	after                     []*modelJob
	due, expires, debounceMax int
}

type modelJob struct {
	request
	id       int
	state    jobs.State
	firstDue *int // Its earliest run time, once a repeat has moved that.
	had      bool // A handler has really had it.
	handled  bool // A handler has it now, even if it was cancelled.
	byParent bool // Its parent's failure is what cancelled it.
	backsOff bool // It was put off after an attempt, and no worker has yet found it due.
	run      modelRun
}

// A modelRun is a job's waits for signals. One stays open if the job is cancelled and retried.
type modelRun struct {
	waits           int // How many have begun.
	open, signalled bool
}

func (j *modelJob) unfinished() bool { return !j.state.Finished() }
func (j *modelJob) failed() bool     { return j.state == jobs.Dead || j.state == jobs.Cancelled }
func (j *modelJob) notDone() bool    { return j.state != jobs.Done }
func (j *modelJob) suspended() bool  { return j.state == jobs.Waiting && j.run.open }

// byPlace is the order of ids. It also holds for the jobs of a call that has yet to return theirs.
func byPlace(a, b *modelJob) int {
	return cmp.Or(cmp.Compare(cmp.Or(a.id, math.MaxInt), cmp.Or(b.id, math.MaxInt)), a.number-b.number)
}

func (j *modelJob) expiredAt(tick int) bool {
	return j.expires != 0 && j.expires <= tick && !j.had && (j.state == queued || j.state == jobs.Waiting)
}

func same(key, other string) bool { return key != "" && key == other }

func (r request) isTwinOf(j *modelJob) bool {
	return r.queue == j.queue && (same(r.uniqueKey, j.uniqueKey) || same(r.debounceKey, j.debounceKey))
}

func (r request) inLineWith(j *modelJob) bool {
	return r.queue == j.queue && (same(r.debounceKey, j.debounceKey) || same(r.sequenceKey, j.sequenceKey))
}

// twin is the latest unfinished job with the request's unique or debounce key.
func (m *model) twin(r request) *modelJob {
	for _, j := range slices.Backward(m.jobs) {
		if j.unfinished() && r.isTwinOf(j) {
			return j
		}
	}
	return nil
}

// cannotRun holds whether or not a worker has noticed.
func (m *model) cannotRun(asked *modelJob) bool {
	var stops func(*modelJob) bool
	stops = func(j *modelJob) bool {
		return j.failed() || j.expiredAt(max(m.now, j.due)) || j.notDone() && asked.expiredAt(j.due) ||
			j.state == jobs.Waiting && slices.ContainsFunc(j.after, stops)
	}
	return stops(asked)
}

// enqueue returns the job that stands for the request.
func (m *model) enqueue(r request) *modelJob {
	twin := m.twin(r)
	j := &modelJob{request: r, state: queued}
	if m.waits(j) { // If that is for a twin which it cancels, a worker releases it.
		j.state = jobs.Waiting
	}
	switch {
	case twin == nil:
	case r.debounceKey != "" && twin.takes(r):
		m.replace(twin, r)
		return twin
	case r.debounceKey != "":
	case twin.expiredAt(m.now):
		twin.state = jobs.Cancelled
	case m.cannotRun(twin):
		twin.uniqueKey = ""
	default:
		return twin
	}
	m.jobs = append(m.jobs, j)
	// A bulk call goes by its unique keys, and so may come to a job after one that follows it.
	for _, added := range m.jobs {
		if added.id == 0 && added.state == queued && m.waits(added) {
			added.state = jobs.Waiting
		}
	}
	return j
}

// takes reports whether a repeat may replace the job. A run may be replaced only while it waits for a retry.
func (j *modelJob) takes(r request) bool {
	return j.state != jobs.Running && (j.run.waits == 0 || j.backsOff) && slices.Equal(j.after, r.after) && (r.expires == 0 || r.expires > r.due)
}

// replace gives a job a repeat's options. It is put off for no longer than the most, and keeps its place if it stays due.
func (m *model) replace(j *modelJob, r request) {
	first := r.due
	if !j.had {
		first = min(first, *cmp.Or(j.firstDue, &j.due))
	}
	r.debounceMax = cmp.Or(r.debounceMax, j.debounceMax)
	r.due = min(r.due, first+cmp.Or(r.debounceMax, defaultDebounceMax))
	if r.due <= m.now {
		r.due = min(r.due, j.due)
	}
	j.request, j.firstDue, j.had = r, &first, false
	j.run, j.backsOff = modelRun{}, false
}

func (m *model) waits(j *modelJob) bool {
	isAhead := func(other *modelJob) bool { return other.unfinished() && byPlace(other, j) < 0 && j.inLineWith(other) }
	return slices.ContainsFunc(j.after, (*modelJob).notDone) || slices.ContainsFunc(m.jobs, isAhead)
}

// settle is what a worker of any queue does. A job waits only for earlier ones, so one pass is enough.
func (m *model) settle() {
	for _, j := range m.jobs {
		orphaned := slices.ContainsFunc(j.after, (*modelJob).failed)
		if j.byParent && !orphaned {
			m.revive(j)
		}
		j.backsOff = j.backsOff && j.due > m.now
		switch {
		case j.suspended() && j.run.signalled:
			j.state, j.due = queued, m.now
			j.run.open, j.run.signalled = false, false
		case j.suspended():
		case j.expiredAt(m.now):
			j.state = jobs.Cancelled
		case j.state == jobs.Waiting && orphaned:
			j.state, j.byParent = jobs.Cancelled, true
		case j.state == jobs.Waiting && !m.waits(j):
			j.state, j.due = queued, max(j.due, m.now)
		}
	}
}

func (m *model) revive(j *modelJob) {
	if m.twin(j.request) != nil {
		j.uniqueKey = ""
	}
	j.state, j.byParent = jobs.Waiting, false
}

// retry is for a job that has failed, or is not due.
func (m *model) retry(j *modelJob) {
	if j.failed() {
		m.revive(j)
	}
	if j.run.open {
		j.state = queued
	}
	if j.expires <= m.now {
		j.expires = 0
	}
	j.due, j.backsOff = m.now, false
}

// claim starts every job of the queue that may run.
func (m *model) claim(queue string) (started []*modelJob) {
	for _, j := range m.jobs {
		holds := func(other *modelJob) bool {
			inOrder := m.ordered && other.queue == j.queue && other.group == j.group
			return other == j && j.handled ||
				(inOrder || j.isTwinOf(other) || j.inLineWith(other)) && (other.handled || other.id < j.id && other.unfinished())
		}
		if j.queue == queue && j.state == queued && j.due <= m.now && !j.expiredAt(m.now) && !slices.ContainsFunc(m.jobs, holds) {
			j.state, j.handled = jobs.Running, true
			started = append(started, j)
		}
	}
	return started
}

// An ending is what becomes of an attempt.
type ending string

const (
	succeeds  ending = "succeeds"
	dies      ending = "dies"
	fails     ending = "fails"
	snoozes   ending = "snoozes"
	suspends  ending = "is suspended"
	givenBack ending = "is given back" // It was prefetched, or refused.
)

func (m *model) end(j *modelJob, how ending, delay int) {
	j.handled = false
	wasCancelled := j.state != jobs.Running
	j.had = j.had || how != givenBack && !wasCancelled
	switch {
	case wasCancelled:
	case how == succeeds:
		j.state = jobs.Done
	case how == dies:
		j.state = jobs.Dead
	case how == givenBack:
		j.state = queued
	case how == suspends:
		j.state = jobs.Waiting
	default:
		j.state, j.due, j.backsOff = queued, m.now+delay, delay > 0
	}
}

// cancel leaves a running job with its handler, which has yet to stop.
func (m *model) cancel(j *modelJob) {
	if j.unfinished() {
		j.had = j.had || j.state == jobs.Running
		j.state = jobs.Cancelled
	}
}
