package handlers

import (
	"bytes"
	"encoding/json"
	"net"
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
func encode(plain jobs.Job, callback string) (net.Buffers, error) {
	// The callback and the steps are private, so they are no part of a Job's JSON, which a workflow's history would keep.
	job := struct {
		jobs.Job

		Key      string                     `json:"idempotency_key"`
		Steps    map[string]json.RawMessage `json:"steps"`
		Callback string                     `json:"callback,omitempty"`
	}{plain, plain.IdempotencyKey(), plain.Steps, callback}
	if job.Steps == nil {
		job.Steps = map[string]json.RawMessage{}
	}
	payload := job.Payload
	if len(payload) < largePayload || !isOneLineOfJSON(payload) {
		whole, err := json.Marshal(job)
		return net.Buffers{whole}, err
	}
	job.Payload = nil
	rest, err := json.Marshal(job)
	before, after, _ := bytes.Cut(rest, []byte(`"payload":null`))
	return net.Buffers{before, []byte(`"payload":`), payload, after}, err
}

// isOneLineOfJSON accepts what json.Valid does, which takes several times as long.
func isOneLineOfJSON(text []byte) bool {
	return bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0 &&
		jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// lifeOf tells a job from earlier ones with its id.
func lifeOf(job jobs.Job) string { return strconv.Itoa(job.Revivals) + "-" + job.Life }
