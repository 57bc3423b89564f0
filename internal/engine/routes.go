package engine

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/breaker"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// AnyKind is the key of the route for kinds that have none of their own.
const AnyKind = ""

// Routes maps kinds to their handlers.
type Routes map[string]Route

// A Route is how jobs of a kind are run and retried.
type Route struct {
	Handler jobs.Handler
	Batch   *Batch           // If it is set, it takes the place of Handler.
	Retry   jobs.RetryPolicy // Nil is the default.
	// These are for a route of one kind. Zero is the engine's setting.
	Concurrency, MaxAttempts int
	Timeout                  time.Duration
	// Unpolled, if set, says without blocking whether the handler's workflows wait for a worker that is not there.
	Unpolled func() health.Unpolled
}

// A Batch is a handler that gets up to Size jobs of a kind in one call, or those that have come within Wait.
type Batch struct {
	Handler jobs.BatchHandler
	Size    int
	Wait    time.Duration
}

func (r Routes) hasBatches() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r)), func(route Route) bool { return route.Batch != nil })
}

// Kinds lists the handled kinds. It is nil, as opposed to empty, if all are.
func (r Routes) Kinds() []string {
	if _, all := r[AnyKind]; all {
		return nil
	}
	return append([]string{}, slices.Sorted(maps.Keys(r))...)
}

// A route is a [Route] with the engine's settings filled in, and how its jobs have fared.
type route struct {
	Route
	kind    string
	breaker breaker.Breaker
	slots   int // The most that it may take.
	taken   int // Of its Concurrency, which is its cap in jobs.
	// A claim for one kind may have to pass over a long line of others. So a kind is
	// claimed with the rest until a claim fills its cap. Any excess is given back,
	// and the kind is then separate until it runs out of jobs.
	// A kind with batches is separate from its first job on, as a slot has room for many.
	separate bool
	// commonUntil keeps a trickle of jobs for batches from having that line searched for each.
	commonUntil time.Time
}

func newRoutes(o Options) map[string]*route {
	routes := map[string]*route{}
	for kind, r := range o.Routes {
		r.MaxAttempts = cmp.Or(r.MaxAttempts, o.MaxAttempts)
		r.Timeout = cmp.Or(r.Timeout, o.JobTimeout)
		slots := r.Concurrency
		switch {
		case slots <= 0 || slots >= o.Concurrency:
			slots = o.Concurrency
			r.Concurrency = math.MaxInt
		case r.Batch != nil:
			r.Concurrency *= r.Batch.Size
		}
		routes[kind] = &route{Route: r, kind: kind, slots: slots, breaker: breaker.Breaker{Slots: slots}}
	}
	return routes
}

// routeOf returns nil for a kind that has no handler.
func (e *Engine) routeOf(kind string) *route { return cmp.Or(e.routes[kind], e.routes[AnyKind]) }

// filter admits the kinds whose routes are open.
func (r Routes) filter(open func(key string) bool) store.KindFilter {
	_, all := r[AnyKind]
	filter := store.KindFilter{Only: !all || !open(AnyKind)}
	for key := range r {
		if key != AnyKind && open(key) == filter.Only {
			filter.Kinds = append(filter.Kinds, key)
		}
	}
	return filter
}
