package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// A pacer says how many jobs each route may have, by its cap and by how its handler has fared.
// The rest of the engine reaches gates, caps and hangs only through it.
type pacer struct {
	*Options
	arrived *wait.Signal

	mu    sync.Mutex
	gates gates
	caps  caps
	hangs hangs
}

// A plan is the claims that may fill the free slots.
type plan struct {
	probes   map[string]int // How many jobs each route that is not open may have.
	nextTry  time.Duration  // Until the next of those may have any.
	separate []string       // Open routes that need a claim of their own, for their caps.
	common   store.KindFilter
}

func (p *pacer) plan(free int) (next plan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next.probes, next.nextTry = p.gates.dueForTries(min(free, p.Concurrency))
	next.common = p.Routes.filter(func(route string) bool { return p.gates.isOpen(route) && !p.caps.isSeparate(route) })
	for route := range p.caps {
		if p.gates.isOpen(route) && p.caps.isSeparate(route) {
			next.separate = append(next.separate, route)
		}
	}
	slices.Sort(next.separate)
	return next
}

// holdsJobs reports whether any route is kept out of the common claim.
func (p *pacer) holdsJobs() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for route := range p.gates {
		if !p.gates.isOpen(route) || p.caps.isSeparate(route) {
			return true
		}
	}
	return false
}

func (p *pacer) isOpen(route string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.gates.isOpen(route)
}

// room is how many of the wanted jobs a route's cap allows.
func (p *pacer) room(route string, wanted int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.caps[route]; c != nil {
		return min(wanted, c.most-c.taken)
	}
	return wanted
}

// noteClaim takes in what a claim for one route found.
func (p *pacer) noteClaim(route string, probed, ranDry bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if probed {
		p.gates[route].letThrough(time.Now(), p.Concurrency)
	}
	if ranDry {
		p.caps.ranDry(route)
	}
}

// admit reports false if the route's cap has no room. Either way, [pacer.release] must follow.
func (p *pacer) admit(a *attempt) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.probe {
		p.gates[a.route].probes++
	}
	return p.caps.take(a)
}

func (p *pacer) release(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.probe {
		p.gates[a.route].probes--
	}
	if p.caps.free(a) {
		p.arrived.Notify()
	}
}

// judge learns from how an attempt ended. It returns the decision, which a refusal may soften, and the job's new setbacks.
func (p *pacer) judge(a *attempt, decision rules.Decision, timedOut bool, lastStart int64) (rules.Decision, store.Setbacks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangs.note(a.route, a.Job.ID, timedOut)
	gate := p.gates[a.route]
	switch {
	case decision.Refusal.Kind != rules.NotRefused:
		setbacks, free := gate.refused(a, decision.Refusal, lastStart)
		if free {
			decision = rules.Decision{Outcome: rules.Released, Delay: freeDelay(setbacks, decision.Refusal)}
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

func (p *pacer) report(work *health.Work, running map[string]bool) {
	for route := range running {
		if find := p.Routes[route].Unpolled; find != nil && work.Unpolled.TaskQueue == "" {
			work.Unpolled = find()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	work.HandlerDownSince, work.Holds.Rests = p.gates.report(running)
	work.HandlerHungSince = p.hangs.since(running)
	work.Holds.FullKinds = p.caps.full()
}
