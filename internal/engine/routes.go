package engine

import (
	"maps"
	"slices"
	"time"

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
	Retry   jobs.RetryPolicy // Nil is the default.
	// These are for a route of one kind. Zero is the engine's setting.
	Concurrency, MaxAttempts int
	Timeout                  time.Duration
	// Unpolled, if set, says without blocking whether the handler's workflows wait for a worker that is not there.
	Unpolled func() health.Unpolled
}

// Kinds lists the handled kinds. It is nil, as opposed to empty, if all are.
func (r Routes) Kinds() []string {
	if _, all := r[AnyKind]; all {
		return nil
	}
	return slices.AppendSeq([]string{}, maps.Keys(r))
}

func (r Routes) keyOf(kind string) string {
	if _, own := r[kind]; own {
		return kind
	}
	return AnyKind
}

func (r Routes) lookup(kind string) Route { return r[r.keyOf(kind)] }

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
