// Package mapping describes how a queue uses a table that canaryq does not own.
package mapping

import "github.com/jackc/pgx/v5"

// Version is the newest format of a stored mapping that this binary understands.
const Version = 3

// A Mapping is stored as JSON in canaryq.mappings, so its field names are a
// stored format. Column names are as the catalog spells them, unquoted; an
// empty one means that the table has no such column.
type Mapping struct {
	// Version is the format's, as in [Version]. It is set when the mapping is stored.
	Version int `json:"version,omitempty"`

	Table Relation `json:"table"`

	ID     string `json:"id"`
	IDType string `json:"id_type"` // SQL, qualified unless built in.

	Status Status `json:"status,omitzero"`
	// DeleteWhenDone deletes a row that succeeds. Such a table may have no status.
	DeleteWhenDone bool `json:"delete_when_done,omitempty"`

	Payload       string        `json:"payload,omitempty"`
	PayloadFormat PayloadFormat `json:"payload_format,omitempty"`
	Kind          string        `json:"kind,omitempty"`
	Group         string        `json:"group,omitempty"` // Rows with the same value take turns with the others.

	RunAt     string `json:"run_at,omitempty"` // NULL is due. A retry moves it, unless KeepRunAt.
	RunAtUnit Unit   `json:"run_at_unit,omitempty"`
	KeepRunAt bool   `json:"keep_run_at,omitempty"`
	// ByArrival puts the rows whose RunAt is NULL in line by CreatedAt, or else by id.
	ByArrival bool `json:"by_arrival,omitempty"`
	// WaitFor has more times before which a row does not run. They are never written.
	WaitFor []Time `json:"wait_for,omitempty"`

	CreatedAt        string `json:"created_at,omitempty"` // Orders jobs that have no RunAt. Never written.
	Priority         string `json:"priority,omitempty"`
	LowPriorityFirst bool   `json:"low_priority_first,omitempty"`

	Attempts string `json:"attempts,omitempty"`
	// CountsFailures marks an Attempts column, such as "retries", that a first success leaves at zero.
	CountsFailures bool   `json:"counts_failures,omitempty"`
	MaxAttempts    string `json:"max_attempts,omitempty"`
	// AttemptsLeft is lowered by each failure, and the row has failed for good at zero.
	AttemptsLeft string `json:"attempts_left,omitempty"`

	Error       string `json:"error,omitempty"`
	ErrorLength int    `json:"error_length,omitempty"`  // Of a varchar; zero is no limit.
	ErrorIsJSON bool   `json:"error_is_json,omitempty"` // It gets a JSON string.
	// ErrorCleared is what a success leaves in Error. If it is empty, the last error stays.
	ErrorCleared Blank `json:"error_cleared,omitempty"`
	// ErrorIsFinal writes only the last failure, since a CHECK allows a waiting row no error.
	ErrorIsFinal bool `json:"error_is_final,omitempty"`

	Result       string `json:"result,omitempty"` // Gets the handler's result, if there is one.
	ResultIsJSON bool   `json:"result_is_json,omitempty"`

	StartedAt  string `json:"started_at,omitempty"`  // Set by each claim.
	FinishedAt string `json:"finished_at,omitempty"` // Set when done or failed.
	DoneAt     string `json:"done_at,omitempty"`     // Set when done.
	FailedAt   string `json:"failed_at,omitempty"`   // Set when failed for good.
	UpdatedAt  string `json:"updated_at,omitempty"`  // Set by every write.
	LockedAt   string `json:"locked_at,omitempty"`   // Set by a claim, NULL afterwards.
	LockedBy   string `json:"locked_by,omitempty"`   // The worker's name, NULL afterwards.

	// Zone is the IANA zone of timestamps that carry none. Empty is UTC.
	Zone string `json:"zone,omitempty"`
	// Where scopes the queue: one boolean SQL expression over the table's
	// columns, unqualified, with every other name qualified.
	Where string `json:"where,omitempty"`

	CanaryID    string   `json:"canary_id,omitempty"`   // A row that is always there and never run.
	CanaryTable Relation `json:"canary_table,omitzero"` // A table that always has a row.

	Layout Layout `json:"layout,omitzero"`
	// Accepted names what seemed to disagree with the mapping, and the user has said does not. Workers do not read it.
	Accepted []string `json:"accepted,omitempty"`

	// Watch means that another program works the table: nothing is written.
	Watch bool `json:"watch,omitempty"`
	// Due, for a watched table, is an expression like Where that picks the jobs
	// waiting for a worker. It replaces Status and RunAt.
	Due string `json:"due,omitempty"`
	// Watching has the rest of what only a watched table needs.
	Watching Watching `json:"watching,omitzero"`
}

// A Blank is how a column says that it holds nothing.
type Blank string

// The blanks.
const (
	BlankNull    Blank = "null"
	BlankDefault Blank = "default"
	BlankText    Blank = "empty"
)

// SQL returns the value to assign.
func (b Blank) SQL() string {
	return map[Blank]string{BlankNull: "NULL", BlankDefault: "DEFAULT", BlankText: "''"}[b]
}

// A Relation names a table or view.
type Relation struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

// SQL returns the qualified, quoted name.
func (r Relation) SQL() string { return pgx.Identifier{r.Schema, r.Name}.Sanitize() }

// String returns the name for people.
func (r Relation) String() string { return r.Schema + "." + r.Name }

// Status says which rows wait, and how a row's progress is written. Values are
// in PostgreSQL's text form, and become untyped literals.
type Status struct {
	Column string `json:"column"` // If it is empty, a row waits for as long as it exists.
	// Timestamp marks an outbox: a row waits while the column is NULL and is
	// finished by setting it to the time. Of the fields below only Failed is then used, which may be [Now].
	Timestamp bool `json:"timestamp,omitempty"`

	Ready       []string `json:"ready,omitempty"` // A retry writes the first.
	NullIsReady bool     `json:"null_is_ready,omitempty"`
	Running     string   `json:"running,omitempty"` // Without it, a running row stays ready.
	Steps       []string `json:"steps,omitempty"`   // Written by the handler while the row runs.
	Done        string   `json:"done,omitempty"`
	Failed      string   `json:"failed,omitempty"` // Without it, a dead row is left ready and skipped.
	Other       []string `json:"other,omitempty"`  // Known, and not ours.
	// FailedReady stands in for Failed where the status that a failure writes is one of Ready.
	FailedReady string `json:"failed_ready,omitempty"`
	// FailedIfSet is the column of errors, where a failure ends a row as a success does and only that tells them apart.
	FailedIfSet string `json:"failed_if_set,omitempty"`
}

// Now is the Failed of a Timestamp that a last failure sets too. The mapping's FailedAt is then the same column.
const Now = "now"

// PayloadFormat says how a row becomes a job's JSON payload.
type PayloadFormat string

// The payload formats.
const (
	PayloadJSON  PayloadFormat = "json"
	PayloadText  PayloadFormat = "text"  // Passed as it is if it is JSON, else as a JSON string.
	PayloadBytes PayloadFormat = "bytes" // A base64 string.
	PayloadRow   PayloadFormat = "row"   // The whole row as an object.
)
