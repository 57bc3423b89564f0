package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/breaker"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// A pacer says how many jobs each route may have, by its cap and its breaker.
type pacer struct {
	*Engine
	mu sync.Mutex // Guards what changes in the routes.
}

// A share is one claim of a round: for a single route, or the common one for all that are not held back.
type share struct {
	route *route // Nil for the common claim.
	kinds store.KindFilter
	limit int
}

// plan lists a round's claims. The probes go first, and the others take turns to come next, so that none is starved.
func (p *pacer) plan(r *round) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var turns []share
	var apart []string
	for key, route := range p.routes {
		room, next := route.breaker.Room()
		if room == breaker.Unbounded && !route.separate {
			continue
		}
		apart = append(apart, key)
		r.nextTry = min(r.nextTry, cmp.Or(next, untilWoken))
		own := share{route, p.Routes.filter(func(other string) bool { return other == key }), min(room, route.Concurrency-route.taken)}
		if room == breaker.Unbounded {
			turns = append(turns, own)
		} else {
			r.shares = append(r.shares, own)
		}
	}
	r.holdsJobs = len(apart) > 0
	slices.SortFunc(turns, func(a, b share) int { return cmp.Compare(a.route.kind, b.route.kind) })
	turns = append(turns, share{kinds: p.Routes.filter(func(key string) bool { return !slices.Contains(apart, key) }), limit: r.free})
	first := r.number % len(turns)
	r.shares = slices.Concat(r.shares, turns[first:], turns[:first])
}

func (p *pacer) isTripped(route *route) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return route.breaker.Tripped()
}

// ranOut returns a route to the common claim, after a search that took so long.
func (p *pacer) ranOut(route *route, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	route.separate = false
	route.commonUntil = time.Now().Add(4 * took)
}

// admit reports whether an attempt may run, and if not, how long it is put off. Either way, [pacer.release] must follow.
func (p *pacer) admit(a *attempt) (admitted bool, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	route := a.route
	route.taken++
	route.separate = route.separate || route.taken >= route.Concurrency || route.Batch != nil && time.Now().After(route.commonUntil)
	a.probe = route.breaker.Tripped()
	if route.taken > route.Concurrency {
		return false, store.InPlace
	}
	delay = route.breaker.Admit(a.try())
	return delay == 0, delay
}

func (p *pacer) release(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.route.taken == a.route.Concurrency {
		p.Arrived.Notify()
	}
	a.route.taken--
}

func (p *pacer) noteAbandoned(route *route, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	route.breaker.NoteAbandoned(change)
	p.Arrived.Notify()
}

// So many refusals in a row that may be the job's own cost it nothing.
const sparedRefusals, sparedInAnOutage = 5, 20

// judge tells the breaker how an attempt ended. It returns the decision, which a refusal may soften, and the job's new setbacks.
func (p *pacer) judge(a *attempt, decision rules.Decision) (rules.Decision, store.Setbacks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b, s, refusal := &a.route.breaker, &a.Setbacks, decision.Refusal
	switch {
	case decision.Outcome == rules.Released || decision.Outcome == rules.Cancelled || a.unreadable != nil: // Nothing was learnt.
		return decision, *s
	case refusal.Kind == rules.NotRefused:
		if decision.Outcome == rules.Done || decision.Outcome == rules.Later || decision.Outcome == rules.Suspended {
			b.Served(a.try())
		}
		b.Answered()
		return decision, store.Setbacks{}
	}

	if !refusal.Kind.IsClear() && b.RecoveredSince(s.FirstRefused) { // That was an outage, and this may be the next.
		s.Suspect, s.FirstRefused = false, a.number
	} else {
		s.Suspect = s.Suspect || s.Refusals > 0 && b.ServedSince(s.FirstRefused)
	}
	if refusal.Kind.GotThrough() {
		s.Crashes = 0
	}
	excused := b.Refused(a.try(), refusal, decision.Delay)
	s.Refusals++
	s.FirstRefused = cmp.Or(s.FirstRefused, a.number)
	spared := sparedRefusals
	if b.Tripped() && !refusal.Kind.IsClear() {
		spared = sparedInAnOutage
	}
	wait := b.Interval()
	if !excused {
		if s.Spared >= spared || refusal.Kind.GotThrough() {
			return decision, *s
		}
		if !s.Suspect { // With no other job to tell by, its spares must outlast a restart of the service.
			wait = min(breaker.FirstProbe<<s.Spared, breaker.SlowestProbe)
		}
		s.Spared++
	}
	decision.Outcome, decision.Error = rules.Released, ""
	decision.Delay = cmp.Or(refusal.Wait, wait)
	return decision, *s
}

// report adds the oldest outage and hang, the rests and the full caps.
func (p *pacer) report(work *health.Work, running map[*route]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, kind := range slices.Sorted(maps.Keys(p.routes)) {
		route := p.routes[kind]
		if running[route] && route.Unpolled != nil {
			work.Unpolled = cmp.Or(work.Unpolled, route.Unpolled())
		}
		found := route.breaker.Report(running[route])
		work.HandlerDownSince = health.Earlier(work.HandlerDownSince, found.DownSince.UTC())
		work.HandlerHungSince = health.Earlier(work.HandlerHungSince, found.HungSince.UTC())
		work.Abandoned += found.Abandoned
		if !found.RestsUntil.IsZero() {
			work.Holds.Rests = append(work.Holds.Rests, health.Rest{Kind: kind, Until: found.RestsUntil.UTC()})
		}
		if route.taken >= route.Concurrency {
			work.Holds.FullKinds = append(work.Holds.FullKinds, kind)
		}
	}
}
