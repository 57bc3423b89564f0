package health

import (
	"maps"
	"slices"
	"time"

	"github.com/canaryq/canaryq/queue"
)

// isComplete reports whether every check could have found its trouble. Those of a worker that starts or stops cannot.
func (e Evidence) isComplete() bool {
	if e.Failure != nil || e.FlowFailure != nil {
		return false
	}
	isEmpty := len(e.Head) == 0 && e.Counts.Running == 0
	return e.Held() || !e.SchedulesUnkept && (e.Watch || e.Work.Claiming || isEmpty)
}

// isOver reports whether there is proof of the end of a trouble that no check finds.
func (m *Troubles) isOver(e Evidence, t Trouble) bool {
	switch {
	case !e.isComplete():
		return false
	case !t.ByWork, e.Held():
		return true
	case len(t.Subjects) > 0:
		return !slices.ContainsFunc(e.Head, func(job Waiting) bool { return slices.Contains(t.Subjects, job.ID) })
	default:
		return t.isServed(m.lastAttempts) || e.nothingToTry(t)
	}
}

func (t Trouble) concerns(kind string) bool {
	_, named := t.Kinds[kind]
	return named || len(t.Kinds) == 0
}

// isServed reports whether one of the trouble's kinds has been served since, while none that it names has only failed.
func (t Trouble) isServed(attempts map[string]Attempts) (succeeded bool) {
	for kind, latest := range attempts {
		switch {
		case !t.concerns(kind):
		case latest.Succeeded.After(t.SeenAt), t.Cause == queue.HandlerDown && latest.Accepted.After(t.SeenAt):
			succeeded = true
		case latest.NextTry.After(t.SeenAt) && len(t.Kinds) > 0:
			return false
		}
	}
	return succeeded
}

func (e Evidence) nothingToTry(t Trouble) bool {
	if slices.ContainsFunc(e.Head, func(job Waiting) bool { return t.concerns(job.Kind) }) ||
		slices.ContainsFunc(e.Work.Running, func(run Run) bool { return t.concerns(run.Kind) }) {
		return false
	}
	// A snapshot does not say what kinds run elsewhere, or under a dead worker's leases.
	mayRunElsewhere := e.Counts.Running > len(e.Work.Running) && e.Now.Sub(t.SeenAt) < e.forgetStreakAfter()
	return e.Now.After(t.RetriedBy) && !mayRunElsewhere
}

// retriedBy adds the jobs that this worker has put off.
func (e Evidence) retriedBy(t Trouble) time.Time {
	return Later(t.RetriedBy, e.nextTry(t).Add(e.lastRetryWithin(t.Cause)))
}

func (e Evidence) nextTry(t Trouble) (last time.Time) {
	for kind, latest := range e.Work.Attempts {
		if t.concerns(kind) {
			last = Later(last, latest.NextTry)
		}
	}
	return last
}

// lastRetryWithin is how long a trouble stands after the last of its jobs was due.
func (e Evidence) lastRetryWithin(cause queue.Cause) time.Duration {
	if cause == queue.AttemptsFail {
		return e.forgetStreakAfter()
	}
	return claimLimit
}

// troubledKinds returns the kinds that a finding names, or else those that have been tried in vain since it began.
func (e Evidence) troubledKinds(f finding) map[string]time.Time {
	kinds := map[string]time.Time{}
	for _, kind := range f.kinds {
		kinds[kind] = e.succeededElsewhere[kind]
	}
	if len(kinds) > 0 || !f.byWork {
		return kinds
	}
	for kind, latest := range e.Work.Attempts {
		if latest.NextTry.After(f.Since) {
			kinds[kind] = time.Time{}
		}
	}
	if f.Cause != queue.HandlerDown { // What runs may be another handler's.
		for _, run := range e.Work.Running {
			kinds[run.Kind] = time.Time{}
		}
	}
	maps.DeleteFunc(kinds, func(kind string, _ time.Time) bool { return e.Work.Attempts[kind].Succeeded.After(f.Since) })
	return kinds
}

// withSuccesses adds this worker's successes to another's streak, once for each time that it is confirmed.
func (e Evidence) withSuccesses(t Trouble) (_ Trouble, isNews bool) {
	t.Kinds = maps.Clone(t.Kinds)
	for kind, known := range t.Kinds {
		at := e.Work.Attempts[kind].Succeeded.Truncate(time.Microsecond)
		if at.After(known) && known.Before(t.SeenAt) {
			t.Kinds[kind], isNews = at, true
		}
	}
	return t, isNews
}
