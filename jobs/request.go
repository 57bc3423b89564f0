package jobs

import (
	"reflect"
	"strings"
	"time"
)

// MaxPayload is the most bytes that a payload may have, as compact JSON.
const MaxPayload = 1 << 20

// A Request asks for a job. Only Kind is required.
type Request struct {
	// The tags are the one list of a job's options. The json tag has the name in SQL and in JSON, flag has
	// that of the command's flag, and doc has the text of its help and of the API's description.

	Kind string `json:"kind" doc:"Which handler runs it"`
	// Payload is encoded as JSON; pass a [json.RawMessage] if it already is. Nil is {}.
	Payload any `json:"payload,omitempty" doc:"Any JSON, up to 1 MiB"`
	// Queue is "default" if it is empty.
	Queue string `json:"queue,omitempty" doc:"The default is the server's CANARYQ_QUEUE"`

	RunAt    time.Time `json:"run_at,omitempty" flag:"run-at" doc:"When to run, such as 2030-01-31T09:00:00Z"`
	Priority int32     `json:"priority,omitempty" flag:"priority" doc:"Higher runs first"`

	// MaxAttempts and Timeout default to the settings of the worker that runs the job.
	MaxAttempts int32 `json:"max_attempts,omitempty" flag:"max-attempts" doc:"Attempts before it is dead (default: the worker's)"`

	Timeout time.Duration `json:"timeout,omitempty" flag:"timeout" doc:"One attempt's time limit, such as 90s (default: the worker's)"`

	// UniqueKey lets only one unfinished job of the queue have this key.
	UniqueKey string `json:"unique_key,omitempty" flag:"unique-key" doc:"Add nothing while an unfinished job has this key"`
	// DebounceKey makes a job of the queue that has this key and is not running take
	// this request's place. If that job is running, a new one runs after it.
	// A job cannot have both keys.
	DebounceKey string `json:"debounce_key,omitempty" flag:"debounce-key" doc:"Replace this key's waiting job, or follow its running one"`
	// DebounceMax is the longest that repeats may put the job off, from its first run time.
	DebounceMax time.Duration `json:"debounce_max,omitempty" flag:"debounce-max" doc:"Longest that repeats put it off (default: MAX_WAIT)"`
	// SequenceKey makes the queue's jobs that have this key run one at a time, in the order enqueued. One that
	// is suspended or waits for a retry holds up the later ones. It cannot go with a DebounceKey.
	SequenceKey string `json:"sequence_key,omitempty" flag:"sequence-key" doc:"Run this key's jobs one at a time, in the order enqueued"`

	// Group names whose job this is, such as a customer. Groups take turns, and a limit can apply to each.
	Group string `json:"group_key,omitempty" flag:"group" doc:"Whose job this is, such as a customer; groups take turns"`
	// After holds the job until the jobs with these ids are done, and hands it their
	// results. If one of them dies or is cancelled, so is this one.
	After []string `json:"after,omitempty" flag:"after" doc:"Run once the jobs with these ids are done, and get their results"`
	// ExpiresAt cancels the job if it has not started by then.
	ExpiresAt time.Time `json:"expires_at,omitempty" flag:"expires-at" doc:"Cancel the job if it has not started by this time"`

	traceParent string
}

// optionNames has the name of each exported field of a [Request], which come before the others.
var optionNames = func() (names []string) {
	for field := range reflect.TypeFor[Request]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() {
			names = append(names, name)
		}
	}
	return names
}()

// options lists the fields by their names in SQL and in JSON. Encoding,
// decoding and enqueueing all follow from this list.
func (r *Request) options() []option {
	fields := reflect.ValueOf(r).Elem()
	options := make([]option, len(optionNames), len(optionNames)+1)
	for i, name := range optionNames {
		options[i] = option{name, fields.Field(i).Addr().Interface()}
	}
	return append(options, option{"trace_parent", &r.traceParent})
}
