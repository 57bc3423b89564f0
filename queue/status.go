package queue

import "time"

// Status is a queue's condition: the worst recent verdict among its workers.
type Status struct {
	Queue string `json:"queue"`
	Verdict
	Incident *IncidentProgress `json:"incident,omitempty"`
	// Settling means that a check or an order is under way.
	Settling bool `json:"settling,omitempty"`
	// Source is empty when the workflow answered.
	Source Source `json:"source,omitempty"`
}

// A Source is where a [Status] came from, if not from the queue's workflow.
type Source string

// The sources.
const (
	FromPostgreSQL Source = "postgresql" // What the workers last stored there.
	FromMemo       Source = "memo"       // What the workflow last wrote of itself, while its task is held up.
)

// StatusMemo is what can be read of a queue with no worker running.
type StatusMemo struct {
	State    State  `json:"state"`
	Cause    Cause  `json:"cause,omitempty"`
	Incident string `json:"incident,omitempty"`
	// Remembered is the table that the queue is known to live in.
	Remembered Identity `json:"remembered,omitzero"`
	// Pausing means that a pause has been ordered, and is not yet in PostgreSQL.
	Pausing bool `json:"pausing,omitempty"`
	// Format tells which release of canaryq can replay the run.
	Format int `json:"format,omitempty"`
}

// IncidentProgress is how far an open incident has come.
type IncidentProgress struct {
	Key      string    `json:"key"`
	OpenedAt time.Time `json:"opened_at"`
	Tier     int       `json:"tier"`
	AckedBy  string    `json:"acked_by,omitempty"`
}

// An Incident sums up an incident. It can be read with no worker running.
type Incident struct {
	Key        string    `json:"key"`
	State      State     `json:"state"` // The latest trouble, also once resolved.
	Cause      Cause     `json:"cause,omitempty"`
	Summary    string    `json:"summary,omitempty"`
	OpenedAt   time.Time `json:"opened_at"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	Tier       int       `json:"tier"`
	AckedBy    string    `json:"acked_by,omitempty"`
}
