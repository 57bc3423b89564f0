package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"go.opentelemetry.io/otel/propagation"

	"github.com/canaryq/canaryq/internal/operate/jobfile"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/jobs"
)

// The limits of one request.
const (
	maxJobs      = 10_000
	maxBodyBytes = 16 << 20
)

// NewJob describes a job to enqueue. Only the description uses it: [jobs.Request] reads the body.
type NewJob struct {
	jobs.Request

	TraceParent string `json:"trace_parent,omitempty" doc:"Links the job's trace to this W3C traceparent"`
}

type enqueueInput struct {
	Key         string `header:"Idempotency-Key" maxLength:"255" doc:"A repeat within 24 hours returns the first answer, and adds nothing"`
	TraceParent string `header:"traceparent" doc:"Links the jobs' traces to the caller's"`
	RawBody     []byte `contentType:"application/json"`
}

// Enqueued has the id of one job, or the ids of an array's.
type Enqueued struct {
	ID  string   `json:"id,omitempty"`
	IDs []string `json:"ids,omitzero" required:"false"`
}

type enqueueOutput struct {
	Repeated bool `header:"Idempotent-Replayed" doc:"Whether this is the answer to an earlier request"`
	Body     Enqueued
}

func (a *api) enqueueRoute() {
	op := a.operation(access.Enqueue, "enqueue", "POST /v1/jobs", "Enqueue one job, or an array of them",
		"An array is added whole or not at all. A job whose unique or debounce key is taken gets the id of the job that has the key.")
	op.MaxBodyBytes = maxBodyBytes
	op.BodyReadTimeout = requestLimit
	op.SkipValidateBody = true
	register(a, op, a.enqueue)
	job := a.schemaOf(reflect.TypeFor[NewJob]())
	for _, property := range a.huma.OpenAPI().Components.Schemas.SchemaFromRef(job.Ref).Properties {
		if property.Format == "int64" { // A time.Duration, which a request spells as "90s".
			property.Type = huma.TypeString
			property.Format = ""
		}
	}
	a.describeBody(op.Path, &huma.Schema{OneOf: []*huma.Schema{job, {Type: huma.TypeArray, Items: job, MaxItems: new(maxJobs)}}})
}

func (a *api) enqueue(ctx context.Context, input *enqueueInput) (*enqueueOutput, error) {
	body, err := io.ReadAll(jobfile.Text(bytes.NewReader(input.RawBody)))
	if err == nil {
		body, err = jobfile.Payload(body)
	}
	if err != nil {
		return nil, refusal.Malformed.Errorf("the body: %s", err)
	}
	requests, err := readJobs(body, jobs.Request{Queue: a.Queue})
	if err != nil {
		return nil, err
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": input.TraceParent})
	ids, repeated, err := a.Enqueue(ctx, input.Key, requests)
	if err == nil && body[0] != '[' {
		return &enqueueOutput{repeated, Enqueued{ID: ids[0]}}, nil
	}
	return &enqueueOutput{repeated, Enqueued{IDs: append([]string{}, ids...)}}, err
}

func readJobs(body []byte, defaults jobs.Request) (requests []jobs.Request, err error) {
	if body[0] != '[' {
		request, err := readJob(body, defaults)
		if err != nil {
			return nil, refusal.Invalid.Errorf("%s", err)
		}
		return []jobs.Request{request}, nil
	}
	var items [maxJobs + 1]json.RawMessage // A slice would take in any number.
	err = json.Unmarshal(body, &items)
	if items[maxJobs] != nil {
		return nil, refusal.TooLarge.Errorf("an array has at most %d jobs: send the rest in another request", maxJobs)
	}
	for i := 0; items[i] != nil; i++ {
		request, err := readJob(items[i], defaults)
		if err != nil {
			return nil, refusal.Invalid.Errorf("the job at index %d: %s; nothing was enqueued", i, err)
		}
		requests = append(requests, request)
	}
	return requests, err
}

func readJob(object []byte, defaults jobs.Request) (jobs.Request, error) {
	if len(object) > jobfile.MaxText {
		return defaults, jobfile.ErrTooLarge
	}
	request, err := jobfile.Request(object, defaults)
	if err != nil {
		return request, fmt.Errorf(`%w: a job is {"kind": …, "payload": …}`, err)
	}
	options := request
	options.Payload = nil // It is known to be JSON, and may be large.
	_, err = options.MarshalJSON()
	return request, err
}
