package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// A pacer says how many jobs each route may have, by its cap and by how its handler has fared.
type pacer struct {
	*Engine
	mu sync.Mutex // Guards what changes in the routes.
}

// A share is one claim of a round: for a single route, or the common one for all that are open.
type share struct {
	route *route // Nil for the common claim.
	kinds store.KindFilter
	limit int
	probe bool // The route is not open.
}

// plan lists a round's claims. The probes go first, and the others take turns to come next, so that none is starved.
func (p *pacer) plan(r *round) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var turns []share
	for key, route := range p.routes {
		if route.joinsCommonClaim() {
			continue
		}
		r.holdsJobs = true
		own := share{route: route, kinds: p.Routes.filter(func(other string) bool { return other == key })}
		own.limit = route.Concurrency - route.taken
		if route.gate.pace == open {
			turns = append(turns, own)
			continue
		}
		tries, next := route.gate.tries(min(r.free, p.Concurrency))
		r.nextTry = min(r.nextTry, next)
		if tries > 0 {
			own.limit = min(own.limit, tries)
			own.probe = true
			r.shares = append(r.shares, own)
		}
	}
	slices.SortFunc(turns, func(a, b share) int { return cmp.Compare(a.route.kind, b.route.kind) })
	turns = append(turns, share{kinds: p.Routes.filter(func(key string) bool { return p.routes[key].joinsCommonClaim() }), limit: r.free})
	first := r.number % len(turns)
	r.shares = slices.Concat(r.shares, turns[first:], turns[:first])
}

func (p *pacer) isOpen(route *route) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return route.gate.pace == open
}

// noteClaim takes in how many jobs a claim for one route found, of those that it asked for.
func (p *pacer) noteClaim(s share, claimed, asked int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.probe && claimed > 0 {
		s.route.gate.letThrough(time.Now(), p.Concurrency)
	}
	if claimed < asked {
		s.route.separate = false
	}
}

// admit reports false if the route's cap has no room. Either way, [pacer.release] must follow.
func (p *pacer) admit(a *attempt) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	route := a.route
	route.taken++
	route.separate = route.separate || route.taken >= route.Concurrency
	return route.taken <= route.Concurrency
}

func (p *pacer) release(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.route.taken == a.route.Concurrency {
		p.Arrived.Notify()
	}
	a.route.taken--
}

// judge learns from how an attempt ended. It returns the decision, which a refusal may soften, and the job's new setbacks.
func (p *pacer) judge(a *attempt, decision rules.Decision, timedOut bool, lastStart int64) (rules.Decision, store.Setbacks) {
	if a.unreadable != nil { // The handler never saw it.
		return decision, store.Setbacks{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a.route.hang.note(a.Job.ID, timedOut)
	gate := &a.route.gate
	switch {
	case decision.Refusal.Kind != rules.NotRefused:
		setbacks, free := gate.refused(a, decision.Refusal, lastStart)
		a.mayBeOutage = setbacks.Blame < fullBlame
		if !gate.downSince.IsZero() {
			gate.downSince = health.Earlier(gate.downSince, p.runner.endings.Excuse())
		}
		if free {
			decision.Outcome, decision.Error = rules.Released, ""
			decision.Delay = freeDelay(setbacks, decision.Refusal)
		}
		return decision, setbacks
	case decision.Outcome == rules.Released || decision.Outcome == rules.Cancelled: // Nothing was learnt.
		return decision, a.Setbacks
	case decision.Outcome == rules.Done || decision.Outcome == rules.Later:
		gate.succeeded, gate.succeededBy = max(gate.succeeded, a.number), lastStart
	}
	gate.answered()
	return decision, store.Setbacks{}
}

// report adds the oldest outage and hang, the rests and the full caps.
func (p *pacer) report(work *health.Work, running map[*route]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, kind := range slices.Sorted(maps.Keys(p.routes)) {
		route := p.routes[kind]
		if !running[route] {
			route.gate.expire()
			route.hang.expire()
		} else if route.Unpolled != nil {
			work.Unpolled = cmp.Or(work.Unpolled, route.Unpolled())
		}
		work.HandlerDownSince = health.Earlier(work.HandlerDownSince, route.gate.downSince.UTC())
		work.HandlerHungSince = health.Earlier(work.HandlerHungSince, route.hang.since.UTC())
		if route.gate.pace == ramping && time.Now().Before(route.gate.nextTry) {
			work.Holds.Rests = append(work.Holds.Rests, health.Rest{Kind: kind, Until: route.gate.nextTry.UTC()})
		}
		if route.taken >= route.Concurrency {
			work.Holds.FullKinds = append(work.Holds.FullKinds, kind)
		}
	}
}
