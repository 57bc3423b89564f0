package worker

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/handlers"
	"github.com/canaryq/canaryq/jobs"
)

// A route is a handler, and the jobs that it takes.
type route struct {
	queue   string // Empty for every queue.
	kind    string
	handler func(client.Client) jobs.Handler
	retry   jobs.RetryPolicy
	// taskQueue is where the handler starts workflows, if it does.
	taskQueue string
	settings  KindConfig
}

// planRoutes returns each queue's routes, by kind. A handler for one queue wins over one for all.
func (w *Worker) planRoutes() (map[string]map[string]route, error) {
	for _, r := range w.routes {
		if r.queue != "" && !queueName.MatchString(r.queue) {
			return nil, fmt.Errorf("OnQueue has %q: %s", r.queue, queueNameRule)
		}
	}
	common, err := w.routesOf("", w.config, w.config.Concurrency*len(w.config.Queues), true, nil)
	if err != nil {
		return nil, err
	}
	plans := map[string]map[string]route{}
	for _, name := range w.config.Queues {
		if plans[name], err = w.planQueue(name, common); err != nil {
			return nil, w.config.inQueue(name, err)
		}
	}
	return plans, nil
}

func (w *Worker) planQueue(name string, common map[string]route) (map[string]route, error) {
	c, own := w.config.ForQueue(name), w.config.PerQueue[name]
	// A queue gets its own handler if its settings name another, or if it has more slots
	// than the shared HTTP handler keeps idle connections for.
	changed := c.handler() != w.config.handler() || own.Concurrency > w.config.Concurrency && c.HandlerURL != "" && !w.handlesAll(name)
	routes, err := w.routesOf(name, c, c.Concurrency, changed, own.Kinds)
	if err != nil {
		return nil, err
	}
	plan := maps.Clone(common)
	maps.Copy(plan, routes)
	for kind, settings := range own.Kinds {
		r, handled := plan[kind]
		if !handled {
			r, handled = plan[AnyKind]
		}
		if r.settings = settings; handled {
			plan[kind] = r
		}
	}
	return plan, nil
}

func (w *Worker) handlesAll(queue string) bool {
	return slices.ContainsFunc(w.routes, func(r route) bool { return r.queue == queue && r.kind == AnyKind })
}

// routesOf joins the handlers that Go sets for a queue, or for all, with those that its settings name.
func (w *Worker) routesOf(queue string, c Config, connections int, withHandler bool, kinds map[string]KindConfig) (map[string]route, error) {
	all := slices.DeleteFunc(slices.Clone(w.routes), func(r route) bool { return r.queue != queue })
	if withHandler {
		named, err := c.routes(AnyKind, connections)
		if err != nil {
			return nil, err
		}
		all = append(all, named...)
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		if (override(Config{}, kinds[kind]).handler() == handlerSettings{}) {
			continue
		}
		named, err := override(c, kinds[kind]).routes(kind, connections)
		if err != nil {
			return nil, fmt.Errorf("kind %q: %w", kind, err)
		}
		all = append(all, named...)
	}
	routes := map[string]route{}
	for _, r := range all {
		switch _, taken := routes[r.kind]; {
		case !taken:
			routes[r.kind] = r
		case r.kind == AnyKind:
			return nil, errors.New("two handlers take every kind: set only one of CANARYQ_HANDLER_URL, CANARYQ_HANDLER_COMMAND and CANARYQ_HANDLER_WORKFLOW")
		default:
			return nil, fmt.Errorf("kind %q has two handlers: remove one", r.kind)
		}
	}
	return routes, nil
}

type handlerSettings struct{ url, secret, command, workflow, taskQueue string }

func (c Config) handler() handlerSettings {
	return handlerSettings{c.HandlerURL, c.HandlerSecret, c.HandlerCommand, c.HandlerWorkflow, c.HandlerTaskQueue}
}

// routes returns a route for each handler that the settings name.
func (c Config) routes(kind string, connections int) ([]route, error) {
	var named Worker
	if c.HandlerURL != "" {
		handler, err := handlers.HTTP(c.HandlerURL, c.HandlerSecret, connections)
		if err != nil {
			return nil, err
		}
		named.Handle(kind, handler)
	}
	if c.HandlerCommand != "" {
		named.Handle(kind, handlers.Command(c.HandlerCommand, c.DatabaseURL, c.DirectDatabaseURL))
	}
	if (c.HandlerWorkflow == "") != (c.HandlerTaskQueue == "") {
		return nil, errors.New("set both CANARYQ_HANDLER_WORKFLOW and CANARYQ_HANDLER_TASK_QUEUE, or neither")
	}
	if c.HandlerWorkflow != "" {
		named.HandleWorkflow(kind, c.HandlerWorkflow, c.HandlerTaskQueue)
	}
	return named.routes, nil
}

func (w *Worker) bind(plan map[string]route, temporal client.Client) engine.Routes {
	bound := engine.Routes{}
	for kind, r := range plan {
		handler := r.handler(temporal)
		for _, wrap := range slices.Backward(w.middleware) {
			handler = wrap(handler)
		}
		route := engine.Route{
			Handler: handler, Retry: r.retry,
			Concurrency: r.settings.Concurrency, MaxAttempts: r.settings.MaxAttempts, Timeout: r.settings.JobTimeout,
		}
		if r.taskQueue != "" {
			pollers := &handlers.Pollers{Client: temporal, TaskQueue: r.taskQueue}
			route.Handler, route.Unpolled = pollers.Follow(handler), pollers.Unpolled
		}
		bound[kind] = route
	}
	return bound
}
