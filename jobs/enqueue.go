package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"
)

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

// MarshalJSON writes the object that canaryq.enqueue_many takes.
func (r Request) MarshalJSON() ([]byte, error) {
	var timeout string
	if r.Timeout != 0 {
		timeout = strconv.FormatInt(r.Timeout.Microseconds(), 10) + " microseconds"
	}
	return json.Marshal(struct {
		Kind        string    `json:"kind"`
		Payload     any       `json:"payload,omitempty"`
		Queue       string    `json:"queue,omitempty"`
		RunAt       time.Time `json:"run_at,omitzero"`
		Priority    int32     `json:"priority,omitempty"`
		MaxAttempts int32     `json:"max_attempts,omitempty"`
		Timeout     string    `json:"timeout,omitempty"`
		UniqueKey   string    `json:"unique_key,omitempty"`
		TraceParent string    `json:"trace_parent,omitempty"`
	}{r.Kind, r.Payload, r.Queue, r.RunAt, r.Priority, r.MaxAttempts, timeout, r.UniqueKey, r.traceParent})
}

// DB is a pgx transaction, connection or pool. In a transaction, a job exists
// only if the transaction commits.
type DB interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	Begin(ctx context.Context) (pgx.Tx, error)
}

// Enqueue adds a job and returns its id. If an unfinished job has the same
// unique key, it returns that job's id instead. The job's trace links to the span in ctx.
func Enqueue(ctx context.Context, db DB, request Request) (string, error) {
	request.traceParent = traceParent(ctx)
	encoded, err := request.MarshalJSON()
	if err != nil {
		return "", fmt.Errorf("encode the payload: %w", err)
	}
	var id string
	err = db.QueryRow(ctx, `
		SELECT canaryq.enqueue(kind, $1::jsonb -> 'payload', queue, unique_key, run_at, priority, max_attempts, timeout, trace_parent)::text
		FROM jsonb_to_record($1::jsonb) AS job (kind text, queue text, unique_key text, run_at timestamptz,
			priority integer, max_attempts integer, timeout interval, trace_parent text)`, unprepared, string(encoded)).Scan(&id)
	if err != nil {
		return "", fmt.Errorf("enqueue: %w", err)
	}
	return id, nil
}

// unprepared works behind a transaction pooler, whatever the caller's pool is set to.
const unprepared = pgx.QueryExecModeExec

func traceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}
