package worker

import (
	"log/slog"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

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

// An Option changes how one kind is handled.
type Option func(*route)

// WithRetry replaces the backoff between a kind's attempts.
func WithRetry(policy jobs.RetryPolicy) Option { return func(r *route) { r.retry = policy } }

// WithBatch gives a batch handler up to size jobs in one call, or those that have come within wait.
// It wins over the settings of the worker and of a queue, and those of a kind win over it.
func WithBatch(size int, wait time.Duration) Option {
	return func(r *route) { r.batching = &batching{size, wait} }
}

// OnQueue gives a handler the jobs of one queue only. There it wins over a handler for every queue.
func OnQueue(name string) Option { return func(r *route) { r.queue = name } }

// New returns a worker that has not connected to anything.
func New(settings Config) *Worker { return &Worker{config: settings} }

// Handle sets the handler for a kind, and decodes its jobs' payloads as [jobs.Typed] does.
// A worker claims only the kinds that it handles.
func Handle[T any](w *Worker, kind jobs.Kind[T], handle jobs.Func[T], options ...Option) {
	w.Handle(string(kind), jobs.Typed(handle), options...)
}

// Handle is the function [Handle] for a kind that is only a name, or [AnyKind].
func (w *Worker) Handle(kind string, handler jobs.Handler, options ...Option) {
	w.add(route{kind: kind, handler: handler}, options)
}

// HandleBatch is [Handle] for a function that takes several jobs in one call. [WithBatch] or the settings say how many.
func HandleBatch[T any](w *Worker, kind jobs.Kind[T], handle jobs.BatchFunc[T], options ...Option) {
	w.HandleBatch(string(kind), jobs.TypedBatch(handle), options...)
}

// HandleBatch is the function [HandleBatch] for a kind that is only a name, or [AnyKind].
func (w *Worker) HandleBatch(kind string, handler jobs.BatchHandler, options ...Option) {
	w.add(route{kind: kind, batchHandler: handler}, options)
}

// HandleWorkflow makes each job of a kind start a Temporal workflow, once, and
// take its outcome. This puts the payload in that workflow's history.
func (w *Worker) HandleWorkflow(kind, workflowType, taskQueue string, options ...Option) {
	w.add(route{kind: kind, workflow: &workflow{workflowType, taskQueue}}, options)
}

// Use wraps every handler of single jobs. The first middleware is the outermost.
func (w *Worker) Use(middleware ...jobs.Middleware) {
	w.middleware = append(w.middleware, middleware...)
}

func (w *Worker) add(r route, options []Option) {
	r.kind = strings.TrimSpace(r.kind)
	for _, option := range options {
		option(&r)
	}
	w.routes = append(w.routes, r)
}
