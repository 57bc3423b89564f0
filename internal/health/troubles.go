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

// A Trouble is a row of canaryq.troubles: a finding that outlives the worker that made it.
type Trouble struct {
	Cause    queue.Cause `json:"cause"`
	Worker   string      `json:"worker"`
	Since    time.Time   `json:"since"`
	SeenAt   time.Time   `json:"seen_at"`
	Expires  time.Time   `json:"expires"` // Unless its worker confirms it by then, the others take it over.
	Alarming bool        `json:"alarming"`
	ByWork   bool        `json:"by_work"`
	Subjects []string    `json:"subjects"`
	// Kinds has the kinds that it keeps from succeeding, and when each last did on another worker.
	Kinds map[string]time.Time `json:"kinds"`
	// RetriedBy is when the jobs that it has put off will all have come round again.
	RetriedBy time.Time `json:"retried_by"`
	// Unproved is how long workers have watched since, and found neither the trouble nor its end.
	Unproved time.Duration `json:"unproved_ns"`

	inherited bool // It continues one that was left behind.
}

// TroubleChanges are the rows to delete, and those to write after that.
type TroubleChanges struct{ Delete, Write []Trouble }

const confirmEvery = 2 * time.Second

// Troubles carries one worker's findings, and those that it inherits, from check to check. The zero value is ready.
type Troubles struct {
	started, firstComplete time.Time
	own                    map[queue.Cause]Trouble
	watchedFrom            map[string]time.Time // When the wait for each inherited trouble's proof began.
	met                    []queue.Cause        // An incident's cause is inherited only if no row has stood for it.
	// lastAttempts is a check behind, so that a success counts only once its write has had time to fail.
	lastAttempts map[string]Attempts
	// heardSuccesses outlasts this worker's row, which a pause or a stop deletes while its streak remains.
	heardSuccesses map[string]time.Time
}

// Preview returns what Judge would, and leaves the memory as it is.
func (m *Troubles) Preview(e Evidence) queue.Verdict {
	trial := *m
	verdict, _ := trial.Judge(e)
	return verdict
}

// Judge returns the worst that any check finds. A queue is healthy only if none
// finds anything, and each trouble that a worker has left behind is proved over.
func (m *Troubles) Judge(e Evidence) (queue.Verdict, TroubleChanges) {
	if m.started.IsZero() {
		m.started = e.Now
	}
	if m.firstComplete.IsZero() && e.isComplete() {
		m.firstComplete = e.Now
	}
	j := &judgement{Evidence: e, memory: m, verdict: e.plainVerdict()}
	j.readRows()
	findings := j.findings()
	j.takeFindings(findings)
	j.awaitProof(findings)
	j.verdict = queue.Worst(cmp.Or(checkScheduleJobs(e), j.verdict), j.verdict)
	m.lastAttempts = e.Work.Attempts
	return e.withFacts(j.verdict), j.changes
}

// A judgement is one call of [Troubles.Judge].
type judgement struct {
	Evidence
	memory  *Troubles
	left    []Trouble // Those that no live worker confirms.
	verdict queue.Verdict
	changes TroubleChanges
}

func (j *judgement) takeFindings(findings []finding) {
	m := j.memory
	own := map[queue.Cause]Trouble{}
	for _, f := range findings {
		_, noted := own[f.Cause]
		if !noted && (j.isFirm(f) || m.own[f.Cause].inherited) {
			own[f.Cause] = j.note(f)
			f = own[f.Cause].date(f, j.Now)
		}
		if !f.InGrace || !f.silent {
			j.verdict = queue.Worst(j.verdict, f.Verdict)
		}
	}
	for cause, t := range m.own {
		_, lasts := own[cause]
		switch {
		case lasts:
		case j.Failure != nil: // Its check has not run.
			own[cause] = t
		case j.isComplete() && (!t.inherited || !t.ByWork): // Whoever saw a trouble begin can tell that it has ended.
			j.changes.Delete = append(j.changes.Delete, t)
		default:
			j.left = append(j.left, t)
		}
	}
	m.own = own
}

// awaitProof deletes the troubles left behind that are over. The others leave the queue's health unknown.
func (j *judgement) awaitProof(findings []finding) {
	m := j.memory
	watchedFrom := map[string]time.Time{}
	for _, t := range j.left {
		t.RetriedBy = j.retriedBy(t)
		mayLast := slices.ContainsFunc(findings, func(f finding) bool { return m.continues(f, t) })
		if !mayLast && m.isOver(j.Evidence, t) {
			m.meet(t.Cause)
			j.changes.Delete = append(j.changes.Delete, t)
			continue
		}
		key := string(t.Cause) + " " + t.Worker
		watchedFrom[key] = j.Now.Add(-t.Unproved)
		if t.Alarming || j.isComplete() { // A worker that may not claim could not have seen it.
			watchedFrom[key] = cmp.Or(m.watchedFrom[key], watchedFrom[key])
		}
		unproved := j.Now.Sub(watchedFrom[key])
		// One that never alarmed matters for a grace period, as slow jobs may give no proof for hours. Its age is still kept.
		if !t.Alarming && (!t.ByWork || unproved >= j.StallAfter) {
			continue
		}
		j.verdict = queue.Worst(j.verdict, j.unknown(t, watchedFrom[key]))
		if t.Unproved == 0 || unproved >= t.Unproved+confirmEvery {
			t.Unproved = max(unproved, time.Nanosecond)
			j.changes.Write = append(j.changes.Write, t)
		}
	}
	m.watchedFrom = watchedFrom
}

func (m *Troubles) meet(cause queue.Cause) { m.met = xslices.AppendUnique(m.met, cause) }

// readRows finds the troubles that are left behind, and exchanges news of successes with the live workers.
func (j *judgement) readRows() {
	m := j.memory
	j.succeededElsewhere = map[string]time.Time{}
	for kind := range j.Work.Attempts {
		j.succeededElsewhere[kind] = m.heardSuccesses[kind]
	}
	m.heardSuccesses = j.succeededElsewhere
	for _, t := range j.Troubles {
		m.meet(t.Cause)
		_, isOwn := m.own[t.Cause]
		switch {
		case t.Worker == j.Worker && isOwn:
			if t.Cause == queue.AttemptsFail {
				maps.Copy(j.succeededElsewhere, t.Kinds)
			}
		// A worker that was killed still seems live for a while, so only a confirmation since this one's start counts.
		case t.Worker == j.Worker, !slices.Contains(j.Workers, t.Worker), t.SeenAt.Before(m.started), j.Now.After(t.Expires):
			j.left = append(j.left, t)
		case t.Cause == queue.AttemptsFail:
			if answered, isNews := j.withSuccesses(t); isNews {
				j.changes.Write = append(j.changes.Write, answered)
			}
		}
	}
	open := j.Incident
	if open.Cause != "" && !slices.Contains(m.met, open.Cause) {
		byWork := open.State == queue.Failing || open.State == queue.Stalled || open.State == queue.Denied || open.Cause == queue.WritesLost
		j.left = append(j.left, Trouble{
			Cause: open.Cause, Since: cmp.Or(open.Since, m.started), SeenAt: m.started, Alarming: true, ByWork: byWork && !j.Watch,
			RetriedBy: m.started.Add(j.lastRetryWithin(open.Cause)),
		})
	}
}

// note makes the row of one of this worker's findings, which takes the place of those left behind that it continues.
func (j *judgement) note(f finding) Trouble {
	m := j.memory
	m.meet(f.Cause)
	t := Trouble{
		Cause: f.Cause, Worker: j.Worker, Since: f.Since, SeenAt: j.Now, Alarming: !f.InGrace,
		ByWork: f.byWork, Subjects: f.subjects, Kinds: j.troubledKinds(f),
	}
	t.RetriedBy = j.retriedBy(t)
	inherit := func(old Trouble, since time.Time) {
		t.inherited, t.Since = true, Earlier(t.Since, since)
		t.Alarming = t.Alarming || old.Alarming || j.Now.Sub(t.Since) >= f.grace
	}
	last := m.own[f.Cause]
	if last.inherited && m.continues(f, last) {
		inherit(last, last.Since)
	}
	j.left = slices.DeleteFunc(j.left, func(old Trouble) bool {
		if !m.continues(f, old) {
			return false
		}
		// A gap in which nobody saw it counts for half of the grace at most, so that two blips make no alarm.
		unseen := max(f.Since.Sub(old.SeenAt)-f.grace/2, 0)
		if old.Alarming {
			unseen = 0
		}
		inherit(old, old.Since.Add(unseen))
		j.changes.Delete = append(j.changes.Delete, old)
		return true
	})

	every := confirmEvery
	if !t.Alarming {
		every = max(every, f.grace/6)
	}
	t.Expires = j.Now.Add(3 * every)
	isStored := slices.ContainsFunc(j.Troubles, func(row Trouble) bool {
		return row.Cause == t.Cause && row.Worker == t.Worker && row.Alarming == t.Alarming && len(row.Kinds) == len(t.Kinds) &&
			j.Now.Sub(row.SeenAt) < every
	})
	if !isStored || t.inherited != m.own[f.Cause].inherited {
		j.changes.Write = append(j.changes.Write, t)
	}
	return t
}

// date gives a finding the age of the trouble that it continues.
func (t Trouble) date(f finding, now time.Time) finding {
	if t.inherited {
		f.Since, f.InGrace, f.silent = t.Since, !t.Alarming, f.silent && !f.byWork
		f.Summary += " It was first seen " + text.Roughly(now.Sub(t.Since)) + " ago."
	}
	return f
}

// continues reports whether a finding may be the same trouble.
func (m *Troubles) continues(f finding, t Trouble) bool {
	beganInSight := f.common && !f.byWork && !m.firstComplete.IsZero() && f.Since.After(m.firstComplete)
	return f.Cause == t.Cause && !f.refuted && !beganInSight &&
		mayOverlap(f.subjects, t.Subjects) && mayOverlap(f.kinds, slices.Collect(maps.Keys(t.Kinds)))
}

// mayOverlap takes an empty list for one that is not known.
func mayOverlap(a, b []string) bool {
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

// unknown is the verdict on an inherited trouble that is neither found nor proved over. In the end it is a warning.
func (e Evidence) unknown(t Trouble, since time.Time) queue.Verdict {
	limit := e.StallAfter
	if e.Incident.Cause != "" { // People have been told already.
		limit = 2 * e.forgetStreakAfter()
	}
	return queue.Verdict{
		State: queue.Unverified, Cause: queue.Unchecked, Since: since, InGrace: !t.Alarming || e.Now.Sub(since) < limit,
		Summary: fmt.Sprintf("A worker found %s in %s %s ago, and nothing has proved since that it is over.",
			t.Cause, e.Table, text.Roughly(e.Now.Sub(t.SeenAt))),
		Fix: "It ends when a job succeeds, or none is left to try. `canaryq jobs list` shows how they fare.",
	}
}
