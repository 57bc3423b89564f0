// Package api is the HTTP API. Its OpenAPI description is derived from the Go types.
package api

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/server/access"
)

// requestLimit bounds a request's work, beyond any time that it asked to wait.
const requestLimit = 30 * time.Second

type api struct {
	*operate.Service
	huma huma.API
}

// Mount adds /v1/ and /openapi.json to mux.
func Mount(mux *http.ServeMux, service *operate.Service, version string) {
	config := huma.DefaultConfig("canaryq", version)
	// The docs page would load from another host, and schema links would add a key to every answer.
	config.DocsPath = ""
	config.SchemasPath = ""
	config.CreateHooks = nil
	config.RejectUnknownQueryParameters = true // A misspelt filter must not list everything.
	config.Transformers = append(config.Transformers, nameTheCause)
	config.Info.Description = "Enqueue, read and repair jobs, and control queues. Ids are strings."
	config.Servers = []*huma.Server{{URL: "."}} // Relative, so that it holds under a proxy's prefix.
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}

	routes := http.NewServeMux()
	a := &api{service, humago.New(routes, config)}
	a.enqueueRoute()
	a.jobRoutes()
	a.runRoutes()
	a.streamRoutes()
	a.queueRoutes()
	a.callbackRoute()

	mux.Handle("GET /openapi.json", routes)
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		if isPreflight(r, routes) {
			allowOtherOrigins(w)
			return
		}
		if _, pattern := routes.Handler(r); pattern == "" {
			unknownCall(w, r, routes)
			return
		}
		r.Header.Set("Content-Type", "application/json") // Every body is, whatever `curl -d` calls it.
		routes.ServeHTTP(w, r.WithContext(a.Tokens.Identify(r, time.Now())))
	})
}

// nameTheCause puts the first finding of huma's validation in the detail, which is all that most clients show.
func nameTheCause(_ huma.Context, _ string, body any) (any, error) {
	if problem, ok := body.(*huma.ErrorModel); ok && len(problem.Errors) > 0 {
		first := problem.Errors[0]
		problem.Detail += ": " + strings.TrimPrefix(first.Location+": "+first.Message, ": ")
	}
	return body, nil
}

// unknownCall answers as the mux would, but as a problem like every other error.
func unknownCall(w http.ResponseWriter, r *http.Request, routes *http.ServeMux) {
	status := http.StatusNotFound
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, pattern := routes.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			status = http.StatusMethodNotAllowed
			w.Header().Add("Allow", method)
		}
	}
	WriteProblem(w, status, "there is no such call: /openapi.json lists them")
}

// WriteProblem answers with an error, in the form that every call has.
func WriteProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail))
}

func (a *api) schemaOf(t reflect.Type) *huma.Schema {
	return a.huma.OpenAPI().Components.Schemas.Schema(t, true, "")
}

// operation describes a call such as "GET /v1/jobs", for the tokens that have a right. The token is checked before the body is read.
func (a *api) operation(right access.Right, id, call, summary, description string) huma.Operation {
	op := huma.Operation{OperationID: id, Summary: summary, Security: []map[string][]string{{"token": {}}}}
	op.Method, op.Path, _ = strings.Cut(call, " ")
	op.Tags = []string{strings.Split(op.Path, "/")[2]}
	var allowed []string
	for _, role := range access.Roles() {
		if role.May(right) {
			allowed = append(allowed, string(role))
		}
	}
	op.Description = strings.TrimSpace(description + "\n\nTokens: " + strings.Join(allowed, ", ") + ".")
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		role := access.From(ctx.Context())
		switch {
		case role == "":
			ctx.SetHeader("WWW-Authenticate", "Bearer")
			_ = huma.WriteErr(a.huma, ctx, http.StatusUnauthorized, "send one of the server's tokens, as Authorization: Bearer TOKEN")
		case !role.May(right):
			_ = huma.WriteErr(a.huma, ctx, http.StatusForbidden, role.Refusal(right))
		default:
			next(ctx)
		}
	}}
	return op
}

// describeBody documents the body of a POST that its handler reads as raw bytes.
func (a *api) describeBody(path string, schema *huma.Schema) {
	a.huma.OpenAPI().Paths[path].Post.RequestBody.Content["application/json"].Schema = schema
}

// route adds an operation whose answer is only a body.
func route[I, O any](a *api, op huma.Operation, handle func(context.Context, *I) (O, error)) {
	register(a, op, func(ctx context.Context, input *I) (*struct{ Body O }, error) {
		body, err := handle(ctx, input)
		return &struct{ Body O }{body}, err
	})
}

// register bounds an operation's time, and turns its errors into problems.
func register[I, O any](a *api, op huma.Operation, handle func(context.Context, *I) (*O, error)) {
	huma.Register(a.huma, op, func(ctx context.Context, input *I) (*O, error) {
		limit := requestLimit
		if waiting, ok := any(input).(*getInput); ok {
			limit += waiting.waitLimit()
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		output, err := handle(ctx, input)
		if err != nil {
			return nil, huma.NewError(a.Explain(ctx, err))
		}
		return output, nil
	})
}
