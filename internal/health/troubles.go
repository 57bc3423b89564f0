package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/text"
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
}

// TroubleChanges are the rows to delete, and those to write after that.
type TroubleChanges struct{ Delete, Write []Trouble }

const confirmEvery = 2 * time.Second

// Troubles carries one worker's findings, and those that it inherits, from check to check. The zero value is ready.
type Troubles struct {
	started, firstLook time.Time
	own                map[queue.Cause]ownTrouble
	watchedFrom        map[string]time.Time // When the wait for each inherited trouble's proof began.
	met                map[queue.Cause]bool // An incident's cause is inherited only if no row has stood for it.
	// lastAttempts is a check behind, so that a success counts only once its write has had time to fail.
	lastAttempts map[string]Attempts
}

type ownTrouble struct {
	Trouble
	inherited bool
}

// Preview returns what Judge would, and leaves the memory as it is.
func (m *Troubles) Preview(e Evidence) queue.Verdict {
	trial := *m
	trial.met = maps.Clone(m.met)
	verdict, _ := trial.Judge(e)
	return verdict
}

// Judge returns the worst that any check finds. A queue is healthy only if none
// finds anything, and each trouble that a worker has left behind is proved over.
func (m *Troubles) Judge(e Evidence) (queue.Verdict, TroubleChanges) {
	if m.started.IsZero() {
		m.started, m.met = e.Now, map[queue.Cause]bool{}
	}
	if m.firstLook.IsZero() && e.isComplete() {
		m.firstLook = e.Now
	}
	var changes TroubleChanges
	left := m.leftBehind(&e, &changes)
	findings := e.findings()
	verdict := e.plainVerdict()

	own := map[queue.Cause]ownTrouble{}
	if e.Failure != nil { // Most checks have not run.
		maps.Copy(own, m.own)
	}
	var noted []queue.Cause
	for _, f := range findings {
		m.met[f.Cause] = true
		if !slices.Contains(noted, f.Cause) && (e.isFirm(f) || m.own[f.Cause].inherited) {
			noted = append(noted, f.Cause)
			own[f.Cause], left = m.note(e, f, left, &changes)
			f = own[f.Cause].date(f, e.Now)
		}
		if !f.InGrace || !f.silent {
			verdict = queue.Worst(verdict, f.Verdict)
		}
	}
	for cause, t := range m.own {
		if _, lasts := own[cause]; !lasts {
			if e.isComplete() && !(t.inherited && t.ByWork) { // Whoever saw a trouble begin can tell that it has ended.
				changes.Delete = append(changes.Delete, t.Trouble)
			} else {
				left = append(left, t.Trouble)
			}
		}
	}

	watchedFrom := map[string]time.Time{}
	for _, t := range left {
		mayLast := slices.ContainsFunc(findings, func(f finding) bool { return m.continues(f, t) })
		t.RetriedBy = e.retriedBy(t)
		if !mayLast && m.isOver(e, t) {
			changes.Delete = append(changes.Delete, t)
			continue
		}
		key := string(t.Cause) + " " + t.Worker
		watchedFrom[key] = cmp.Or(m.watchedFrom[key], e.Now.Add(-t.Unproved))
		unproved := e.Now.Sub(watchedFrom[key])
		// One that never alarmed matters for a grace period, as slow jobs may give no proof for hours. Its age is still kept.
		if t.Alarming || t.ByWork && t.Unproved < e.StallAfter {
			verdict = queue.Worst(verdict, e.unknown(t, watchedFrom[key]))
			if t.Unproved == 0 || unproved >= min(t.Unproved+confirmEvery, 2*t.Unproved) {
				t.Unproved = max(unproved, time.Second)
				changes.Write = append(changes.Write, t)
			}
		}
	}
	m.own, m.watchedFrom, m.lastAttempts = own, watchedFrom, e.Work.Attempts
	return e.withFacts(verdict), changes
}

// leftBehind returns the troubles that no live worker confirms. It exchanges news of successes with those that do.
func (m *Troubles) leftBehind(e *Evidence, changes *TroubleChanges) (left []Trouble) {
	e.succeededElsewhere = map[string]time.Time{}
	maps.Copy(e.succeededElsewhere, m.own[queue.AttemptsFail].Kinds)
	for _, t := range e.Troubles {
		m.met[t.Cause] = true
		_, isOwn := m.own[t.Cause]
		switch {
		case t.Worker == e.Worker && isOwn:
			if t.Cause == queue.AttemptsFail {
				maps.Copy(e.succeededElsewhere, t.Kinds)
			}
		// A worker that was killed still seems live for a while, so only a confirmation since this one's start counts.
		case t.Worker == e.Worker, !slices.Contains(e.Workers, t.Worker), t.SeenAt.Before(m.started), e.Now.After(t.Expires):
			left = append(left, t)
		case t.Cause == queue.AttemptsFail:
			if answered, isNews := e.withSuccesses(t); isNews {
				changes.Write = append(changes.Write, answered)
			}
		}
	}
	if open := e.Incident; open.Cause != "" && !m.met[open.Cause] {
		byWork := open.State == queue.Failing || open.State == queue.Stalled || open.State == queue.Denied || open.Cause == queue.WritesLost
		left = append(left, Trouble{
			Cause: open.Cause, Since: cmp.Or(open.Since, m.started), SeenAt: m.started, Alarming: true, ByWork: byWork && !e.Watch,
			RetriedBy: m.started.Add(e.lastRetryWithin(open.Cause)),
		})
	}
	return left
}

// note makes the row of one of this worker's findings, which takes the place of those left behind that it continues.
func (m *Troubles) note(e Evidence, f finding, left []Trouble, changes *TroubleChanges) (ownTrouble, []Trouble) {
	t := ownTrouble{Trouble: Trouble{
		Cause: f.Cause, Worker: e.Worker, Since: f.Since, SeenAt: e.Now, Alarming: !f.InGrace,
		ByWork: f.byWork, Subjects: f.subjects, Kinds: e.troubledKinds(f),
	}}
	t.RetriedBy = e.retriedBy(t.Trouble)
	inherit := func(old Trouble, since time.Time) {
		t.inherited, t.Since = true, earlier(t.Since, since)
		t.Alarming = t.Alarming || old.Alarming || e.Now.Sub(t.Since) >= f.grace
	}
	if last := m.own[f.Cause]; last.inherited && m.continues(f, last.Trouble) {
		inherit(last.Trouble, last.Since)
	}
	left = slices.DeleteFunc(left, func(old Trouble) bool {
		if !m.continues(f, old) {
			return false
		}
		// A gap in which nobody saw it counts for half of the grace at most, so that two blips make no alarm.
		unseen := max(f.Since.Sub(old.SeenAt)-f.grace/2, 0)
		if old.Alarming {
			unseen = 0
		}
		inherit(old, old.Since.Add(unseen))
		changes.Delete = append(changes.Delete, old)
		return true
	})

	every := confirmEvery
	if !t.Alarming {
		every = max(every, f.grace/6)
	}
	t.Expires = e.Now.Add(3 * every)
	isStored := slices.ContainsFunc(e.Troubles, func(row Trouble) bool {
		return row.Cause == t.Cause && row.Worker == t.Worker && row.Alarming == t.Alarming && len(row.Kinds) == len(t.Kinds) &&
			e.Now.Sub(row.SeenAt) < every
	})
	if !isStored || t.inherited != m.own[f.Cause].inherited {
		changes.Write = append(changes.Write, t.Trouble)
	}
	return t, left
}

// date gives a finding the age of the trouble that it continues.
func (t ownTrouble) date(f finding, now time.Time) finding {
	if t.inherited {
		f.Since, f.InGrace, f.silent = t.Since, !t.Alarming, f.silent && !f.byWork
		f.Summary += " It was first seen " + text.Roughly(now.Sub(t.Since)) + " ago, by an earlier worker."
	}
	return f
}

// continues reports whether a finding may be the same trouble.
func (m *Troubles) continues(f finding, t Trouble) bool {
	beganInSight := f.common && !f.byWork && !m.firstLook.IsZero() && f.Since.After(m.firstLook)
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
			t.Cause, e.Snapshot.Table, text.Roughly(e.Now.Sub(t.SeenAt))),
		Fix: "It ends when a job succeeds, or none is left to try. `canaryq jobs list` shows how they fare.",
	}
}
