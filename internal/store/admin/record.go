package admin

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/canaryq/canaryq/jobs"
)

// A Record is what is stored of a job. Of a job in an adopted table, that is
// only its attempts, and only while it is running, suspended, waiting to retry, or dead.
type Record struct {
	ID          string         `json:"id"`
	Queue       string         `json:"queue"`
	Kind        string         `json:"kind"`
	State       jobs.State     `json:"state" enum:"waiting,scheduled,ready,running,done,dead,cancelled"`
	Attempts    int            `json:"attempts"`
	MaxAttempts *int           `json:"max_attempts,omitempty"`
	Priority    int            `json:"priority"`
	Group       *string        `json:"group,omitempty"`
	UniqueKey   *string        `json:"unique_key,omitempty"`
	DebounceKey *string        `json:"debounce_key,omitempty"`
	DebounceMax *string        `json:"debounce_max,omitempty"` // Such as "90s".
	SequenceKey *string        `json:"sequence_key,omitempty"`
	CreatedAt   *time.Time     `json:"created_at,omitempty"`
	RunAt       *time.Time     `json:"run_at,omitempty"`
	StartedAt   *time.Time     `json:"started_at,omitempty"`
	FinishedAt  *time.Time     `json:"finished_at,omitempty"`
	ExpiresAt   *time.Time     `json:"expires_at,omitempty"`
	Note        *string        `json:"note,omitempty"` // canaryq's own word on how the job ended.
	Errors      []AttemptError `json:"errors"`

	// These may be large, so only a job that was asked for by id has them.
	After    []string        `json:"after,omitempty"`
	Payload  json.RawMessage `json:"payload,omitempty"`
	Progress json.RawMessage `json:"progress,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`

	// These are read apart, from the job's [Run].
	Steps      []Step     `json:"steps,omitzero" db:"-" required:"false"`
	Deliveries []Delivery `json:"deliveries,omitzero" db:"-" required:"false"`
}

// An AttemptError is why one attempt failed.
type AttemptError struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Error   string    `json:"error"`
}

// HasStory reports whether the job's steps and deliveries tell more than its state and its errors do.
func (r Record) HasStory() bool {
	return len(r.Steps) > 0 || slices.ContainsFunc(r.Deliveries, func(d Delivery) bool { return d.Number > 0 && d.Ended != "" && d.Ended != "done" })
}

// LastError is the text of the job's latest failure, if it has one.
func (r Record) LastError() string {
	if len(r.Errors) == 0 {
		return ""
	}
	return r.Errors[len(r.Errors)-1].Error
}
