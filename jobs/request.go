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
		{"trace_parent", &r.traceParent},
	}
}

// takesLocks reports whether adding the job may wait for another producer's transaction.
func (r *Request) takesLocks() bool { return r.UniqueKey != "" }
