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
	var slots int // The queues share the worker's HTTP handler, which keeps a connection for each slot.
	for _, name := range w.config.Queues {
		slots += w.config.ForQueue(name).Concurrency
	}
	common, err := w.routesOf("", w.config, slots)
	if err != nil {
		return nil, err
	}
	plans := map[string]map[string]route{}
	for _, name := range w.config.Queues {
		plans[name], err = w.planQueue(name, common)
		if err != nil {
			return nil, w.config.inQueue(name, err)
		}
	}
	return plans, nil
}

func (w *Worker) planQueue(name string, common map[string]route) (map[string]route, error) {
	c := w.config.ForQueue(name)
	routes, err := w.routesOf(name, c, c.Concurrency)
	if err != nil {
		return nil, err
	}
	plan := maps.Clone(common)
	maps.Copy(plan, routes)
	for kind, settings := range w.config.PerQueue[name].Kinds {
		r, handled := plan[kind]
		if !handled {
			r, handled = plan[AnyKind]
		}
		if handled {
			r.settings = settings
			plan[kind] = r
		}
	}
	return plan, nil
}

// routesOf joins the handlers that Go sets for a queue, or for all, with those that its settings name.
func (w *Worker) routesOf(queue string, c Config, connections int) (map[string]route, error) {
	all := slices.DeleteFunc(slices.Clone(w.routes), func(r route) bool { return r.queue != queue })
	if queue == "" || c.handler() != w.config.handler() {
		named, err := c.routes(AnyKind, connections)
		if err != nil {
			return nil, err
		}
		all = append(all, named...)
	}
	kinds := w.config.PerQueue[queue].Kinds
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
		_, taken := routes[r.kind]
		switch {
		case !taken:
			routes[r.kind] = r
		case r.kind == AnyKind:
			return nil, errors.New("two handlers take every kind: " +
				"set only one of CANARYQ_HANDLER_URL, CANARYQ_HANDLER_COMMAND and CANARYQ_HANDLER_WORKFLOW")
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
			route.Handler = pollers.Follow(handler)
			route.Unpolled = pollers.Unpolled
		}
		bound[kind] = route
	}
	return bound
}
