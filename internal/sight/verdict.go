// Package sight decides whether a worker sees its queue. It does no I/O:
// [Judge] turns evidence into a verdict.
package sight

import (
	"slices"
	"strconv"
	"time"
)

// A State is a queue's condition in one word.
type State string

// The states. Stopped and NoWorker can only be seen from outside the loop.
const (
	Idle        State = "idle"
	Paused      State = "paused"
	Working     State = "working"
	Unverified  State = "unverified"
	Stalled     State = "stalled"
	Unreachable State = "unreachable"
	Denied      State = "denied"
	Blind       State = "blind"
	Stopped     State = "stopped"
	NoWorker    State = "no_worker"
)

// States lists every state, from the best to the worst.
func States() []State {
	return []State{Idle, Paused, Working, Unverified, Stalled, Unreachable, Denied, Blind, Stopped, NoWorker}
}

// Healthy reports whether sight is proven and jobs can move.
func (s State) Healthy() bool { return s == Idle || s == Paused || s == Working }

// A Cause tells the cases of one state apart. Each has an entry in the runbook.
type Cause string

// The causes, grouped by state.
const (
	CanaryHidden    Cause = "canary_hidden"
	CanaryMissing   Cause = "canary_missing"
	JobsHidden      Cause = "jobs_hidden"
	UpdatesHidden   Cause = "updates_hidden"
	WritesLost      Cause = "writes_lost"
	DatabaseChanged Cause = "database_changed"
	TableReplaced   Cause = "table_replaced"

	PermissionDenied Cause = "permission_denied"
	LoginRefused     Cause = "login_refused"
	SchemaChanged    Cause = "schema_changed"
	ReadOnly         Cause = "read_only"
	StatementRefused Cause = "statement_refused"

	NoConnection Cause = "no_connection"

	RowsLocked    Cause = "rows_locked"
	TableLocked   Cause = "table_locked"
	Unclaimable   Cause = "unclaimable"
	NotTaken      Cause = "not_taken"
	UnknownStatus Cause = "unknown_status"
	Orphaned      Cause = "orphaned"
	NoHandler     Cause = "no_handler"
	HandlerDown   Cause = "handler_down"
	HandlerHung   Cause = "handler_hung"
	CheckFailed   Cause = "check_failed"

	CensusUnavailable Cause = "census_unavailable"
	Unchecked         Cause = "unchecked"

	NeverStarted Cause = "never_started"
	StopAsked    Cause = "stop_asked"
	Terminated   Cause = "terminated"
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
	counted := func(n int) string {
		if n >= CountLimit {
			return strconv.Itoa(n) + "+"
		}
		return strconv.Itoa(n)
	}
	return counted(c.Due) + " due, " + counted(c.Running) + " running, " + counted(c.Hidden) + " hidden"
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
	Summary string `json:"summary,omitempty"` // What is wrong, in a sentence or two.
	Fix     string `json:"fix,omitempty"`     // What to do; SQL is on lines of its own.

	Worker string `json:"worker,omitempty"`
	Role   string `json:"role,omitempty"`
	Table  string `json:"table,omitempty"`

	Counts    Counts    `json:"counts"`
	OldestDue time.Time `json:"oldest_due,omitzero"`
	Since     time.Time `json:"since,omitzero"` // When this state began.
	CheckedAt time.Time `json:"checked_at,omitzero"`
	Identity  Identity  `json:"identity,omitzero"`

	// InGrace marks trouble that has not yet lasted long enough for an alert.
	InGrace bool `json:"in_grace,omitempty"`
}

// Healthy reports whether sight is proven and jobs can move.
func (v Verdict) Healthy() bool { return v.State.Healthy() }

// Alarming reports whether the verdict calls for an incident.
func (v Verdict) Alarming() bool { return !v.Healthy() && !v.InGrace }

// Warning reports whether the verdict is for the first tier only.
func (v Verdict) Warning() bool { return v.State == Unverified }

// Moved reports whether the worker finds another table than the one that the workflow remembers.
func (v Verdict) Moved() bool { return v.Cause == DatabaseChanged || v.Cause == TableReplaced }

// SameNews reports whether telling someone of v, after other, adds nothing.
func (v Verdict) SameNews(other Verdict) bool {
	if v.Healthy() && other.Healthy() {
		return v.Identity == other.Identity
	}
	return v.State == other.State && v.Cause == other.Cause && v.InGrace == other.InGrace
}

// WorseThan orders verdicts, so that the worst among a queue's workers wins.
func (v Verdict) WorseThan(other Verdict) bool {
	if v.Alarming() != other.Alarming() {
		return v.Alarming()
	}
	return slices.Index(States(), v.State) > slices.Index(States(), other.State)
}
