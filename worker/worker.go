package worker

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/handlers"
	"github.com/canaryq/canaryq/jobs"
)

// AnyKind, as a kind, stands for every kind that has no handler of its own.
const AnyKind = ""

// A Worker works the configured queues. Set it up, then call [Worker.Run].
type Worker struct {
	// Logger defaults to standard error, as the settings say.
	Logger *slog.Logger
	// Temporal defaults to what the TEMPORAL_ settings say.
	Temporal *client.Options

	config     Config
	routes     []route
	middleware []jobs.Middleware
}

type route struct {
	kind    string
	handler func(client.Client) jobs.Handler
	retry   jobs.RetryPolicy
	// taskQueue is where the handler starts workflows, if it does.
	taskQueue string
}

// An Option changes how one kind is handled.
type Option func(*route)

// WithRetry replaces the backoff between a kind's attempts.
func WithRetry(policy jobs.RetryPolicy) Option { return func(r *route) { r.retry = policy } }

// New returns a worker that has not connected to anything.
func New(settings Config) *Worker { return &Worker{config: settings} }

// Handle sets the handler for a kind. [jobs.Typed] makes one with typed
// arguments. A worker claims only the kinds that it handles.
func (w *Worker) Handle(kind string, handler jobs.Handler, options ...Option) {
	w.add(kind, func(client.Client) jobs.Handler { return handler }, options)
}

// HandleWorkflow makes each job of a kind start a Temporal workflow, once, and
// take its outcome. This puts the payload in that workflow's history.
func (w *Worker) HandleWorkflow(kind, workflowType, taskQueue string, options ...Option) {
	options = append(slices.Clip(options), func(r *route) { r.taskQueue = taskQueue })
	w.add(kind, func(temporal client.Client) jobs.Handler { return handlers.Workflow(temporal, workflowType, taskQueue) }, options)
}

// Use wraps every handler. The first middleware is the outermost.
func (w *Worker) Use(middleware ...jobs.Middleware) {
	w.middleware = append(w.middleware, middleware...)
}

func (w *Worker) add(kind string, handler func(client.Client) jobs.Handler, options []Option) {
	r := route{kind: strings.TrimSpace(kind), handler: handler}
	for _, option := range options {
		option(&r)
	}
	w.routes = append(w.routes, r)
}

// allRoutes adds the handler that the settings name to those set in Go.
func (w *Worker) allRoutes() ([]route, error) {
	all, c := &Worker{routes: slices.Clone(w.routes)}, w.config
	if c.HandlerURL != "" {
		handler, err := handlers.HTTP(c.HandlerURL, c.HandlerSecret, c.Concurrency*len(c.Queues))
		if err != nil {
			return nil, err
		}
		all.Handle(AnyKind, handler)
	}
	if c.HandlerCommand != "" {
		all.Handle(AnyKind, handlers.Command(c.HandlerCommand, c.DatabaseURL))
	}
	if (c.HandlerWorkflow == "") != (c.HandlerTaskQueue == "") {
		return nil, errors.New("set both CANARYQ_HANDLER_WORKFLOW and CANARYQ_HANDLER_TASK_QUEUE, or neither")
	}
	if c.HandlerWorkflow != "" {
		all.HandleWorkflow(AnyKind, c.HandlerWorkflow, c.HandlerTaskQueue)
	}

	for i, r := range all.routes {
		switch {
		case !slices.ContainsFunc(all.routes[:i], func(earlier route) bool { return earlier.kind == r.kind }):
		case r.kind == AnyKind:
			return nil, errors.New("two handlers take every kind: set only one of CANARYQ_HANDLER_URL, CANARYQ_HANDLER_COMMAND and CANARYQ_HANDLER_WORKFLOW")
		default:
			return nil, fmt.Errorf("kind %q has two handlers: remove one", r.kind)
		}
	}
	return all.routes, nil
}

func (w *Worker) bind(routes []route, temporal client.Client) engine.Routes {
	bound := engine.Routes{}
	for _, r := range routes {
		handler := r.handler(temporal)
		for _, wrap := range slices.Backward(w.middleware) {
			handler = wrap(handler)
		}
		route := engine.Route{Handler: handler, Retry: r.retry}
		if r.taskQueue != "" {
			route.Unpolled = (&handlers.Pollers{Client: temporal, TaskQueue: r.taskQueue}).Unpolled
		}
		bound[r.kind] = route
	}
	return bound
}
