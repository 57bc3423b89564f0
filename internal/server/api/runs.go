package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/operate/jobfile"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/memory"
	"github.com/canaryq/canaryq/internal/store/admin"
)

type signalInput struct {
	JobPath
	Name    string `path:"name"`
	RawBody []byte `contentType:"application/json"`
}

// RerunRequest says where a new job begins.
type RerunRequest struct {
	From *string `json:"from,omitempty" doc:"The first step to run again. Without it, every step runs"`
}

type rerunInput struct {
	JobPath
	RawBody []byte `contentType:"application/json"`
}

type logsInput struct {
	JobPath
	After int32 `query:"after" minimum:"0" doc:"The next of an earlier answer"`
}

type stepInput struct {
	JobPath
	Name string `path:"name"`
}

// StepOutput is one saved step, whatever its size.
type StepOutput struct {
	Name   string          `json:"name"`
	Output json.RawMessage `json:"output"`
}

func (a *api) runRoutes() {
	signal := a.operation(access.Signal, "signal", "POST /v1/jobs/{id}/signals/{name}", "Send an unfinished job a signal",
		"The body is its payload, and may be empty. The signal is kept until the job waits for it.")
	routeWithOptionalBody(a, signal, &huma.Schema{}, a.signal)
	rerun := a.operation(access.Change, "rerun", "POST /v1/jobs/{id}/rerun", "Run a finished job again as a new one",
		"The new job has the same input, and the steps that were saved before the one named.")
	routeWithOptionalBody(a, rerun, a.schemaOf(reflect.TypeFor[RerunRequest]()), a.rerun)
	route(a, a.operation(access.ReadPayloads, "get-logs", "GET /v1/jobs/{id}/logs", "Read a job's logs", ""), a.getLogs)
	route(a, a.operation(access.ReadPayloads, "get-step", "GET /v1/jobs/{id}/steps/{name}", "Read the output of one saved step", ""), a.getStep)
}

// routeWithOptionalBody adds a POST whose handler gives its body to [optionalJSON].
func routeWithOptionalBody[I, O any](a *api, op huma.Operation, schema *huma.Schema, handle func(context.Context, *I) (O, error)) {
	op.MaxBodyBytes = jobfile.MaxText
	op.BodyReadTimeout = requestLimit
	op.SkipValidateBody = true
	route(a, op, handle)
	a.describeBody(op.Path, schema)
	a.huma.OpenAPI().Paths[op.Path].Post.RequestBody.Required = false
}

// optionalJSON returns a body's one value, or nil if it has none.
func optionalJSON(raw []byte) (json.RawMessage, error) {
	body, err := io.ReadAll(jobfile.Text(bytes.NewReader(raw)))
	if err == nil && len(bytes.TrimSpace(body)) == 0 {
		return nil, nil
	}
	if err == nil {
		body, err = jobfile.Payload(body)
	}
	if err != nil {
		return nil, refusal.Malformed.Errorf("the body: %s", err)
	}
	return body, nil
}

func (a *api) signal(ctx context.Context, input *signalInput) (operate.Signal, error) {
	payload, err := optionalJSON(input.RawBody)
	if err != nil {
		return operate.Signal{}, err
	}
	sent, err := operate.SendSignal(ctx, a.DB, a.QueueOr(input.Queue), operate.Signal{ID: input.ID, Name: input.Name}, payload)
	if err == nil {
		a.Changed(ctx, "sent a signal", "job", sent.ID)
	}
	return sent, err
}

func (a *api) rerun(ctx context.Context, input *rerunInput) (operate.Rerun, error) {
	body, err := optionalJSON(input.RawBody)
	if err != nil {
		return operate.Rerun{}, err
	}
	// A key that is misspelt, or a name that is empty, must not pay for every step again.
	var request RerunRequest
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); body != nil && err != nil {
		return operate.Rerun{}, refusal.Invalid.Errorf(`send {"from": STEP}, or no body: %.200s`, err)
	}
	if request.From != nil && strings.TrimSpace(*request.From) == "" {
		return operate.Rerun{}, refusal.Invalid.Errorf("from is empty: name a step, or leave it out")
	}
	rerun, err := operate.RunAgain(ctx, a.DB, a.QueueOr(input.Queue), input.ID, request.From)
	if err == nil {
		a.Changed(ctx, "ran a job again", "job", input.ID, "as", rerun.ID, "steps", rerun.Steps)
	}
	return rerun, err
}

func (a *api) getLogs(ctx context.Context, input *logsInput) (admin.Logs, error) {
	run, err := operate.Run(ctx, a.DB, a.QueueOr(input.Queue), input.ID)
	if err != nil {
		return admin.Logs{}, err
	}
	return run.Logs(ctx, int(input.After), 0)
}

func (a *api) getStep(ctx context.Context, input *stepInput) (StepOutput, error) {
	run, err := operate.Run(ctx, a.DB, a.QueueOr(input.Queue), input.ID)
	if err != nil {
		return StepOutput{}, err
	}
	// The results of a step's children may be 16 MiB.
	output, err := run.Output(ctx, input.Name, func(size int) error { return memory.Reserve(ctx, size) })
	return StepOutput{input.Name, output}, err
}
