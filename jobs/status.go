package jobs

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
)

// A State is where a job is in its life.
type State string

// The states. The last three are finished.
const (
	Waiting   State = "waiting" // For other jobs, or suspended.
	Scheduled State = "scheduled"
	Ready     State = "ready"
	Running   State = "running"
	Done      State = "done"
	Dead      State = "dead"
	Cancelled State = "cancelled"
)

// States lists them all, in that order.
func States() []State { return []State{Waiting, Scheduled, Ready, Running, Done, Dead, Cancelled} }

// Finished reports whether only a retry would make the job run again.
func (s State) Finished() bool { return s == Done || s == Dead || s == Cancelled }

// A Status is what a producer may know of a job: neither its payload nor its errors, which may quote that.
type Status struct {
	ID       string          `json:"id"`
	Queue    string          `json:"queue"`
	Kind     string          `json:"kind"`
	State    State           `json:"state"`
	Attempts int             `json:"attempts"`
	Result   json.RawMessage `json:"result,omitempty"`
	Progress json.RawMessage `json:"progress,omitempty"`
	// Note says why canaryq cancelled the job or dropped its result, if it did.
	Note string `json:"note,omitempty"`
}

// ErrNotFound is returned for a job that was never committed, or is past its retention.
var ErrNotFound = errors.New("there is no such job")

// Decode reads the job's result into v. If there is none, the error says why.
func (s Status) Decode(v any) error {
	switch {
	case s.Note != "":
		return fmt.Errorf("job %s is %s. %s", s.ID, s.State, s.Note)
	case s.Result == nil:
		return fmt.Errorf("job %s is %s, and has no result", s.ID, s.State)
	default:
		return json.Unmarshal(s.Result, v)
	}
}

// Get reads a job's state and result.
func Get(ctx context.Context, db DB, id string) (Status, error) {
	ids, err := parseIDs([]string{id})
	if err != nil {
		return Status{}, err
	}
	var s Status
	err = db.QueryRow(ctx, `SELECT id::text, queue, kind, state, attempts, result::text, progress::text, coalesce(note, '')
		FROM canaryq.jobs WHERE id = $1 AND id <> 0`, unprepared, ids[0]).
		Scan(&s.ID, &s.Queue, &s.Kind, &s.State, &s.Attempts, (*[]byte)(&s.Result), (*[]byte)(&s.Progress), &s.Note)
	if errors.Is(err, sql.ErrNoRows) {
		err = notFound(ctx, db)
	}
	if err != nil {
		return Status{}, aboutJob("get", id, err)
	}
	return s, nil
}

func notFound(ctx context.Context, db DB) error {
	var guarded bool
	err := db.QueryRow(ctx, `SELECT row_security_active('canaryq.jobs')`, unprepared).Scan(&guarded)
	if err == nil && guarded {
		return fmt.Errorf("%w, or row-level security hides it from this role: `canaryq doctor` says which", ErrNotFound)
	}
	return ErrNotFound
}

// Cancel ends an unfinished job, and its dependants with it. A running one's handler
// is interrupted. It reports false if the job has finished, or there is none.
func Cancel(ctx context.Context, db DB, id string) (cancelled bool, err error) {
	ids, err := parseIDs([]string{id})
	if err != nil {
		return false, err
	}
	if err := db.QueryRow(ctx, `SELECT canaryq.cancel($1)`, unprepared, ids[0]).Scan(&cancelled); err != nil {
		return false, aboutJob("cancel", id, err)
	}
	return cancelled, nil
}

func aboutJob(verb, id string, err error) error {
	if stateOf(err) == "42501" {
		return fmt.Errorf("%s job %s: %w; `canaryq migrate --producer-role ROLE` grants the right", verb, id, err)
	}
	return fmt.Errorf("%s job %s: %w", verb, id, err)
}
