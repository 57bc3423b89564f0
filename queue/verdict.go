package queue

import (
	"slices"
	"strconv"
	"time"
)

// CountLimit is where counting stops, so that a check costs the same on any
// backlog. A count that reaches it means "at least".
const CountLimit = 10_000

// Counts are the unfinished jobs of a queue.
type Counts struct {
	Due     int `json:"due"`
	Running int `json:"running"`
	Hidden  int `json:"hidden"`
}

func (c Counts) String() string {
	return Count(c.Due) + " due, " + Count(c.Running) + " running, " + Count(c.Hidden) + " hidden"
}

// Count words one of [Counts].
func Count(n int) string {
	if n >= CountLimit {
		return strconv.Itoa(n) + "+"
	}
	return strconv.Itoa(n)
}

// A Pace is how fast one worker gets through a queue.
type Pace struct {
	Slots int `json:"slots"`
	Busy  int `json:"busy"`
	// PerSecond is how many attempts have ended each second, lately.
	PerSecond float64 `json:"per_second"`
}

// An Identity tells a job table from a copy of it.
type Identity struct {
	Database string `json:"database"` // The cluster's system identifier and the database's OID.
	Table    string `json:"table"`
	TableOID uint32 `json:"table_oid"` // Zero for a view, which may be redefined.
}

// A Verdict is what one worker concluded from one check. It enters Temporal's
// history, so it holds names and counts, and nothing from inside a job.
type Verdict struct {
	State   State  `json:"state"`
	Cause   Cause  `json:"cause,omitempty"`
	About   string `json:"about,omitempty"`   // The name of what has the cause, if that of another would be news.
	Summary string `json:"summary,omitempty"` // What is wrong, in a sentence or two.
	Fix     string `json:"fix,omitempty"`     // What to do; SQL is on lines of its own.

	Worker string `json:"worker,omitempty"`
	Role   string `json:"role,omitempty"`
	Table  string `json:"table,omitempty"`

	Counts    Counts    `json:"counts"`
	Pace      Pace      `json:"pace,omitzero"`
	OldestDue time.Time `json:"oldest_due,omitzero"`
	Since     time.Time `json:"since,omitzero"` // When this state began.
	CheckedAt time.Time `json:"checked_at,omitzero"`
	Identity  Identity  `json:"identity,omitzero"`

	// InGrace marks trouble that has not yet lasted long enough for an alert.
	InGrace bool `json:"in_grace,omitempty"`
}

// Healthy reports whether the workers see every job, and jobs can move.
func (v Verdict) Healthy() bool { return v.State.Healthy() }

// Alarming reports whether the verdict calls for an incident.
func (v Verdict) Alarming() bool { return !v.Healthy() && !v.InGrace }

// Moved reports whether the worker finds another table than the one that the workflow remembers.
func (v Verdict) Moved() bool { return v.Cause == DatabaseChanged || v.Cause == TableReplaced }

// SameNews reports whether two verdicts differ only in details, such as counts, that call for no new report.
func (v Verdict) SameNews(other Verdict) bool {
	if v.Healthy() && other.Healthy() {
		return v.Identity == other.Identity
	}
	return v.State == other.State && v.Cause == other.Cause && v.About == other.About && v.InGrace == other.InGrace
}

// WorseThan orders verdicts, so that the worst among a queue's workers wins.
func (v Verdict) WorseThan(other Verdict) bool {
	if v.urgency() != other.urgency() {
		return v.urgency() > other.urgency()
	}
	// An outage of Temporal stops no job, so it must not hide trouble that does.
	if (v.Cause == NoTemporal) != (other.Cause == NoTemporal) {
		return other.Cause == NoTemporal
	}
	return slices.Index(States(), v.State) > slices.Index(States(), other.State)
}

func (v Verdict) urgency() int {
	switch {
	case v.Healthy():
		return 0
	case v.Cause.Lingers():
		return 1
	case v.InGrace:
		return 2
	case v.Warning():
		return 3
	default:
		return 4
	}
}

// Worst returns the worst of the verdicts. The earlier wins a tie.
func Worst(first Verdict, others ...Verdict) Verdict {
	for _, other := range others {
		if other.WorseThan(first) {
			first = other
		}
	}
	return first
}

// Stop is the verdict on a queue whose workflow is not running, for one of the
// causes [NeverStarted], [StopAsked] and [Terminated].
func Stop(cause Cause, since time.Time) Verdict {
	verdict := Verdict{State: Stopped, Cause: cause, Since: since, Fix: "Run `canaryq start`, or start a worker."}
	switch cause {
	case NeverStarted:
		verdict.Summary = "The queue's workflow has not been started in this namespace."
	case StopAsked:
		verdict.Summary = "The queue was stopped, so no job runs."
	default:
		verdict.Summary = "The queue's workflow was terminated or cancelled, or has failed, without being asked to stop. No job runs."
	}
	return verdict
}

// Differs says how an identity departs from the expected one, or "" if it does
// not. A table of another name is a new mapping, not a copy.
func (i Identity) Differs(expected Identity) Cause {
	switch {
	case i.Database == "" || expected.Database == "":
		return ""
	case i.Database != expected.Database:
		return DatabaseChanged
	case i.Table == expected.Table && i.TableOID != expected.TableOID:
		return TableReplaced
	default:
		return ""
	}
}
