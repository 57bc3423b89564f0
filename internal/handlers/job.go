package handlers

import (
	"bytes"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel/propagation"

	"github.com/canaryq/canaryq/jobs"
)

// propagator carries a job's span to its handler, as OTEL_PROPAGATORS asks.
var propagator = sync.OnceValue(func() propagation.TextMapPropagator { return autoprop.NewTextMapPropagator() })

// largePayload is the size from which a payload is sent from where it lies. A
// copy would be held for as long as the job runs, and double its memory.
const largePayload = 32 << 10

// encode returns the job as one line of JSON, in parts.
func encode(job jobs.Job, callback string) (net.Buffers, error) {
	// The callback and the steps are private, so they are no part of a Job's JSON, which a workflow's history would keep.
	private := struct {
		Key      string                     `json:"idempotency_key"`
		Steps    map[string]json.RawMessage `json:"steps"`
		Callback string                     `json:"callback,omitempty"`
	}{job.IdempotencyKey(), job.Steps, callback}
	if private.Steps == nil {
		private.Steps = map[string]json.RawMessage{}
	}
	payload := job.Payload
	isLarge := len(payload) >= largePayload && isOneLineOfJSON(payload)
	if isLarge {
		job.Payload = nil
	}
	plain, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	added, err := json.Marshal(private)
	if err != nil {
		return nil, err
	}
	// They go before the payload, since a shell script may match the line's end.
	before, after, _ := bytes.Cut(plain, []byte(`"payload":`))
	before = slices.Concat(before, added[1:len(added)-1], []byte(`,"payload":`))
	if isLarge {
		return net.Buffers{before, payload, bytes.TrimPrefix(after, []byte("null"))}, nil
	}
	return net.Buffers{append(before, after...)}, nil
}

// isOneLineOfJSON accepts what json.Valid does, which takes several times as long.
func isOneLineOfJSON(text []byte) bool {
	return bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0 &&
		jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// lifeOf tells a job from earlier ones with its id.
func lifeOf(job jobs.Job) string { return strconv.Itoa(job.Revivals) + "-" + job.Life }
