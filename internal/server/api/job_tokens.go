package api

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/memory"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// The calls that a job token may make, from any origin.
const (
	getJobCall = "GET /v1/jobs/{id}"
	streamCall = "GET /v1/jobs/{id}/stream"
)

const longestToken = 7 * 24 * time.Hour

// JobTokenParam is read before the call is routed.
type JobTokenParam struct {
	Token string `query:"token" doc:"A job token, for a client that can set no header"`
}

type tokenInput struct {
	JobPath
	TTL string `query:"ttl" example:"10m" doc:"How long the token lasts. The default is 1h, and the limit 7d"`
}

// JobToken lets a browser follow one job.
type JobToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (a *api) makeToken(ctx context.Context, input *tokenInput) (JobToken, error) {
	life := readDuration(input.TTL, "1h", longestToken)
	if life < time.Second {
		return JobToken{}, refusal.Invalid.Errorf("ttl is a duration from 1s to 7d, such as 10m")
	}
	job, err := a.Follow(ctx, input.Queue, input.ID)
	if err != nil {
		return JobToken{}, err
	}
	grant := access.Grant{Table: job.Table, ID: job.ID, Ends: time.Now().Add(life).Round(time.Second)}
	return JobToken{a.Tokens.JobToken(access.From(ctx), grant), grant.Ends.UTC()}, nil
}

// JobStatus is all that a job token reads of its job.
type JobStatus struct {
	ID       string          `json:"id"`
	State    jobs.State      `json:"state" enum:"waiting,scheduled,ready,running,done,dead,cancelled"`
	Progress json.RawMessage `json:"progress,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
}

func statusOf(head store.Head) JobStatus {
	return JobStatus{head.ID, head.State, head.Progress, head.Result}
}

// A jobAnswer is a [Job] or a [JobStatus].
type jobAnswer interface{ isJobAnswer() }

func (Job) isJobAnswer()       {}
func (JobStatus) isJobAnswer() {}

func (a *api) getJobRoute(op huma.Operation) {
	either := &huma.Schema{AnyOf: []*huma.Schema{a.schemaOf(reflect.TypeFor[Job]()), a.schemaOf(reflect.TypeFor[JobStatus]())}}
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{"application/json": {Schema: either}}}}
	route(a, a.forBrowsers(op), func(ctx context.Context, input *getInput) (jobAnswer, error) {
		if access.From(ctx) == access.OneJob {
			return a.getStatus(ctx, input)
		}
		return a.getJob(ctx, input)
	})
}

func (a *api) getStatus(ctx context.Context, input *getInput) (JobStatus, error) {
	limit := input.waitLimit()
	if limit < 0 {
		return JobStatus{}, errBadWait
	}
	job, err := a.Follow(ctx, input.Queue, input.ID)
	switch {
	case err != nil || limit == 0:
		return statusOf(job.Head), err
	case job.Table != "":
		return JobStatus{}, refusal.Conflict.Errorf("wait does not apply to an adopted table: read the job's stream")
	case job.State.Finished():
		return statusOf(job.Head), nil
	}
	grant, _ := access.GrantFrom(ctx)
	if err := memory.Idle(ctx, func() error { return a.Await(ctx, grant.ID, min(limit, time.Until(grant.Ends))) }); err != nil {
		return JobStatus{}, err
	}
	job, err = a.Follow(ctx, input.Queue, input.ID)
	return statusOf(job.Head), err
}

// forBrowsers opens an operation to job tokens, and to pages on other origins. Its handler must find the job with Follow.
func (a *api) forBrowsers(op huma.Operation) huma.Operation {
	op.Description += " A job token reads its own job."
	checkRole := op.Middlewares[0]
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		switch access.From(ctx.Context()) {
		case access.OneJob:
			ctx.SetHeader("Access-Control-Allow-Origin", "*")
			next(ctx)
		case "": // A page may learn that its token has expired.
			ctx.SetHeader("Access-Control-Allow-Origin", "*")
			ctx.SetHeader("WWW-Authenticate", "Bearer")
			_ = huma.WriteErr(a.huma, ctx, http.StatusUnauthorized,
				"send one of the server's tokens as Authorization: Bearer TOKEN, or a job token that has not expired")
		default:
			checkRole(ctx, next)
		}
	}}
	return op
}

// isPreflight reports whether a browser asks about a call that a job token may make.
func isPreflight(r *http.Request, routes *http.ServeMux) bool {
	if r.Method != http.MethodOptions {
		return false
	}
	_, call := routes.Handler(&http.Request{Method: r.Header.Get("Access-Control-Request-Method"), URL: r.URL})
	return call == getJobCall || call == streamCall
}

func allowOtherOrigins(w http.ResponseWriter) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Headers", "Authorization, Last-Event-ID, Cache-Control, Content-Type")
	w.Header().Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
}
