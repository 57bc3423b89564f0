package mapping

import (
	"cmp"
	"time"
)

// Watching describes a table that another program works, beyond which rows are due.
type Watching struct {
	// Preset names the library whose table it is, if canaryq knows it.
	Preset string `json:"preset,omitempty"`
	// Lane is a column whose values may each have workers of their own, such as a queue's name.
	Lane string `json:"lane,omitempty"`
	// StuckAfter is how long a row may be running, as a Go duration. Empty is [DefaultStuckAfter].
	StuckAfter string `json:"stuck_after,omitempty"`

	Needs   Needs   `json:"needs,omitzero"`
	Reading Reading `json:"reading,omitzero"`
}

const (
	// DefaultStuckAfter holds unless a library gives its jobs another limit.
	DefaultStuckAfter = "1h"
	// NeverStuck, as StuckAfter, lets a row run for any time.
	NeverStuck = "none"
)

// RunLimit returns StuckAfter as a duration.
func (w Watching) RunLimit() (time.Duration, error) {
	if w.StuckAfter == NeverStuck {
		return 100 * 365 * 24 * time.Hour, nil
	}
	return time.ParseDuration(cmp.Or(w.StuckAfter, DefaultStuckAfter))
}

// Needs are what a library's workers must be able to use besides the job table's rows.
type Needs struct {
	Tables []Relation `json:"tables,omitempty"`
	// Partitions says that workers name the job table's partitions, so the policies on those count.
	Partitions bool `json:"partitions,omitempty"`
	// Inserts says that workers add jobs too, as for a retry or a periodic job.
	Inserts bool `json:"inserts,omitempty"`
}

// Any reports whether there is anything to check.
func (n Needs) Any() bool { return len(n.Tables) > 0 || n.Partitions || n.Inserts }

// A Reading says how to find each lane's next jobs, and the running ones, without
// reading the whole table. Its strings are SQL with unqualified columns, and any may be empty.
type Reading struct {
	// Ranges together hold the due rows. Without them, one pass picks the rows by [Mapping.Due].
	Ranges []Range `json:"ranges,omitempty"`
	// Unheld is false for a row of a range that rightly waits, as in a paused lane.
	Unheld string `json:"unheld,omitempty"`
	// Grace is an interval for which a row may wait beyond the usual grace period.
	Grace string `json:"grace,omitempty"`

	LaneName string `json:"lane_name,omitempty"` // For people, where the lane column is only a key.
	DueAt    string `json:"due_at,omitempty"`
	Order    string `json:"order,omitempty"` // In which jobs are taken.
	// OneLine says that workers take all lanes in that one order, so a lane
	// rightly waits while the jobs ahead of it are being taken.
	OneLine bool `json:"one_line,omitempty"`

	Running Running `json:"running,omitzero"`
}

// WindowSQL bounds the due rows that are read for each value of a range's keys. Rows
// that rightly wait use it up too, so a paused backlog costs no more than a short one.
const WindowSQL = "1000"

// Rows are some rows of the job table, or of a table that refers to jobs.
type Rows struct {
	Table Relation `json:"table,omitzero"` // Zero is the job table.
	ID    string   `json:"id,omitempty"`   // The column of Table that holds the job's id.
	Where string   `json:"where,omitempty"`
}

// A Range is a part of one index. Where picks that part; the reader skips from
// one value of Keys to the next, and reads the first due rows of each in Order.
type Range struct {
	Rows

	Keys  []string `json:"keys,omitempty"`
	Due   string   `json:"due,omitempty"`
	Order string   `json:"order,omitempty"`
	DueAt string   `json:"due_at,omitempty"` // In place of the Reading's, in another table.

	// Scheduled rows wait for the library's scheduler to hand them to the workers.
	Scheduled bool `json:"scheduled,omitempty"`
	// Repeats marks another way to rows that other ranges hold, so they are not counted again.
	Repeats bool `json:"repeats,omitempty"`
}

// Running picks the rows that a worker has taken.
type Running struct {
	Rows

	Lane    string `json:"lane,omitempty"` // In place of the lane column, in another table.
	Since   string `json:"since,omitempty"`
	Timeout string `json:"timeout,omitempty"` // An interval that the job itself is allowed, on top of StuckAfter.
	Indexed bool   `json:"indexed,omitempty"` // Otherwise the table is searched a few pages at a time.
}
