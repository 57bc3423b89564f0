package jobs

import "time"

// MaxPayload is the most bytes that a payload may have, as compact JSON.
const MaxPayload = 1 << 20

// A Request asks for a job. Only Kind is required.
type Request struct {
	Kind string
	// Payload is encoded as JSON; pass a [json.RawMessage] if it already is. Nil is {}.
	Payload any
	Queue   string // Empty is "default".

	RunAt    time.Time
	Priority int32 // Higher runs first.
	// MaxAttempts and Timeout default to the settings of the worker that runs the job.
	MaxAttempts int32
	Timeout     time.Duration
	// UniqueKey lets only one unfinished job of the queue have this key.
	UniqueKey string
	// DebounceKey makes a job of the queue that has this key and is not running take
	// this request's place. If that job is running, a new one runs after it.
	// A job cannot have both keys.
	DebounceKey string

	// Group names whose job this is, such as a customer. Groups take turns, and a limit can apply to each.
	Group string
	// After holds the job until the jobs with these ids are done, and hands it their
	// results. If one of them dies or is cancelled, so is this one.
	After []string
	// ExpiresAt cancels the job if it has not started by then.
	ExpiresAt time.Time

	traceParent string
}

// options lists the fields by their names in SQL and in JSON. Encoding,
// decoding and enqueueing all follow from this list.
func (r *Request) options() []option {
	return []option{
		{"kind", &r.Kind},
		{"payload", &r.Payload},
		{"queue", &r.Queue},
		{"run_at", &r.RunAt},
		{"priority", &r.Priority},
		{"max_attempts", &r.MaxAttempts},
		{"timeout", &r.Timeout},
		{"unique_key", &r.UniqueKey},
		{"debounce_key", &r.DebounceKey},
		{"group_key", &r.Group},
		{"after", &r.After},
		{"expires_at", &r.ExpiresAt},
		{"trace_parent", &r.traceParent},
	}
}

// takesLocks reports whether adding the job may wait for another producer's transaction.
func (r *Request) takesLocks() bool { return r.UniqueKey != "" || r.DebounceKey != "" }
