package worker

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/handlers"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// A route is a handler or a workflow, and the jobs that it takes.
type route struct {
	queue    string // Empty for every queue.
	kind     string
	handler  jobs.Handler
	workflow *workflow
	retry    jobs.RetryPolicy

	batchHandler jobs.BatchHandler // An endpoint or a command has both handlers.
	batching     *batching
}

// A boundRoute is shared by the queues that have its handler.
type boundRoute struct {
	route
	engine.Route
}

type workflow struct{ name, taskQueue string }

// queueRoutes returns each queue's routes. It does not call temporal, which may be connected later.
func (w *Worker) queueRoutes(temporal client.Client) (map[string]engine.Routes, error) {
	for _, r := range w.routes {
		if r.queue != "" && !queueName.MatchString(r.queue) {
			return nil, fmt.Errorf("OnQueue has %q: %s", r.queue, queueNameRule)
		}
	}
	common, err := w.routesOf("", temporal)
	if err != nil {
		return nil, err
	}
	all := map[string]engine.Routes{}
	for _, name := range w.config.Queues {
		own, err := w.routesOf(name, temporal)
		if err != nil {
			return nil, w.config.inQueue(name, err)
		}
		routes := maps.Clone(common)
		maps.Copy(routes, own) // A handler for one queue wins over one for all.
		all[name], err = w.tune(name, routes)
		if err != nil {
			return nil, w.config.inQueue(name, err)
		}
	}
	return all, nil
}

// tune applies the settings of a queue and its kinds to its routes.
func (w *Worker) tune(queue string, routes map[string]boundRoute) (engine.Routes, error) {
	kinds := w.config.PerQueue[queue].Kinds
	for kind := range kinds {
		_, handled := routes[kind]
		if general, exists := routes[AnyKind]; exists && !handled {
			routes[kind] = general
		}
	}
	tuned := engine.Routes{}
	for _, kind := range slices.Sorted(maps.Keys(routes)) {
		r, settings := routes[kind].Route, kinds[kind]
		r.Concurrency = settings.Concurrency
		r.MaxAttempts = settings.MaxAttempts
		r.Timeout = settings.JobTimeout
		var err error
		r.Batch, err = routes[kind].batch(w.config.ForQueue(queue), settings)
		if err != nil && kind != AnyKind {
			err = fmt.Errorf("kind %q: %w", kind, err)
		}
		if err != nil {
			return nil, err
		}
		tuned[kind] = r
	}
	return tuned, nil
}

// routesOf joins the handlers that Go sets for a queue, or for all, with those that its settings name.
func (w *Worker) routesOf(queue string, temporal client.Client) (map[string]boundRoute, error) {
	c := w.config.ForQueue(queue)
	all := &Worker{routes: xslices.Filter(w.routes, func(r route) bool { return r.queue == queue })}
	if queue == "" || handlerOf(c) != handlerOf(w.config) {
		if err := all.handleBy(AnyKind, c); err != nil {
			return nil, err
		}
	}
	for kind, settings := range w.config.PerQueue[queue].Kinds {
		if handlerOf(settings) == (handlerSettings{}) {
			continue
		}
		if err := all.handleBy(kind, override(c, settings)); err != nil {
			return nil, fmt.Errorf("kind %q: %w", kind, err)
		}
	}
	routes := map[string]boundRoute{}
	for _, r := range all.routes {
		_, taken := routes[r.kind]
		switch {
		case !taken:
			routes[r.kind] = boundRoute{r, w.bind(r, temporal)}
		case r.kind == AnyKind:
			return nil, errors.New("two handlers take every kind: " +
				"set only one of CANARYQ_HANDLER_URL, CANARYQ_HANDLER_COMMAND and CANARYQ_HANDLER_WORKFLOW")
		default:
			return nil, fmt.Errorf("kind %q has two handlers: remove one", r.kind)
		}
	}
	return routes, nil
}

type handlerSettings struct{ HandlerURL, HandlerSecret, HandlerCommand, HandlerWorkflow, HandlerTaskQueue string }

func handlerOf[T Config | QueueConfig | KindConfig](settings T) (handler handlerSettings) {
	overlay(&handler, settings)
	return handler
}

// handleBy gives a kind each handler that the settings name.
func (w *Worker) handleBy(kind string, c Config) error {
	if c.HandlerURL != "" {
		handler, err := handlers.HTTP(c.HandlerURL, c.HandlerSecret)
		if err != nil {
			return err
		}
		batchHandler, err := handlers.HTTPBatch(c.HandlerURL, c.HandlerSecret)
		if err != nil {
			return err
		}
		w.add(route{kind: kind, handler: handler, batchHandler: batchHandler}, nil)
	}
	if c.HandlerCommand != "" {
		w.add(route{
			kind:         kind,
			handler:      handlers.Command(c.HandlerCommand, c.DatabaseURL, c.DirectDatabaseURL),
			batchHandler: handlers.CommandBatch(c.HandlerCommand, c.DatabaseURL, c.DirectDatabaseURL),
		}, nil)
	}
	if (c.HandlerWorkflow == "") != (c.HandlerTaskQueue == "") {
		return errors.New("set both CANARYQ_HANDLER_WORKFLOW and CANARYQ_HANDLER_TASK_QUEUE, or neither")
	}
	if c.HandlerWorkflow != "" {
		w.HandleWorkflow(kind, c.HandlerWorkflow, c.HandlerTaskQueue)
	}
	return nil
}

func (w *Worker) bind(r route, temporal client.Client) engine.Route {
	bound := engine.Route{Handler: r.handler, Retry: r.retry}
	if r.workflow != nil {
		starter := &handlers.Workflow{Client: temporal, Type: r.workflow.name, TaskQueue: r.workflow.taskQueue}
		bound.Handler = starter.Handle
		bound.Unpolled = starter.Unpolled
	}
	if bound.Handler == nil {
		return bound
	}
	for _, wrap := range slices.Backward(w.middleware) {
		bound.Handler = wrap(bound.Handler)
	}
	return bound
}
