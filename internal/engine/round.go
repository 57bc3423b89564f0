package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

const (
	quickClaim = time.Second
	// shortestRateWait gathers the starts of a fast rate into one claim.
	shortestRateWait = 5 * time.Millisecond
)

// A round is one try at filling the free slots, which may take several claims.
type round struct {
	number    int
	table     store.Table
	free      int
	continues bool // No job is known to have arrived since the last round.
	// patience is set if its jobs are for the loop. It ends when they may wait no longer, or the worker stops.
	patience context.Context

	shares    []share
	holdsJobs bool          // A breaker or a cap keeps some jobs out of it.
	nextTry   time.Duration // Until a breaker or a rate may let more through.

	claimed int  // In slots.
	full    bool // A claim got all that it asked for, or was told that more is waiting.
	limited bool // The queue has limits.
	// blocked, if the process had no room for a claim, fires when it may have.
	blocked <-chan struct{}
}

// fill makes the claims that the pacer plans.
func (c *claimer) fill(ctx context.Context) error {
	r := &c.round
	c.pacer.plan(r)
	for _, s := range r.shares {
		s.limit = min(s.limit, c.jobsFor(s, r.free-r.claimed), c.batchLimit)
		if s.limit <= 0 || s.kinds.Only && len(s.kinds.Kinds) == 0 {
			continue
		}
		if err := c.claim(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (s share) jobsInASlot() int {
	if s.route == nil || s.route.Batch == nil {
		return 1
	}
	return s.route.Batch.Size
}

// jobsFor returns how many jobs of a share would fill so many slots.
func (c *claimer) jobsFor(s share, slots int) int {
	switch {
	case s.jobsInASlot() == 1:
		return slots
	case c.round.patience != nil:
		return min(c.runner.jobsFor(s.route, slots), largestFetch)
	default:
		return c.runner.jobsFor(s.route, slots)
	}
}

// claim makes one claim, and starts each of its jobs or gives it back.
func (c *claimer) claim(ctx context.Context, s share) error {
	r := &c.round
	var outlook store.Outlook
	request := store.ClaimRequest{
		Kinds: s.kinds, Lease: c.Lease, Worker: c.Worker, Continues: r.continues && len(r.shares) == 1, Outlook: &outlook,
	}
	request.Limit, request.Inline, r.blocked = c.Shared.beginClaim(s.limit, c.payloadSize)
	if r.blocked != nil {
		return nil
	}
	request.Brief = c.runner.beginClaim()
	c.mu.Lock()
	request.Passing = slices.ContainsFunc(c.head, func(job health.Waiting) bool { return !request.Kinds.Admits(job.Kind) })
	c.mu.Unlock()

	began := time.Now()
	// Once sent, a claim may commit, so its answer is always waited for.
	claimed, err := r.table.Claim(context.WithoutCancel(ctx), request)
	if s.route != nil && len(claimed) < request.Limit {
		c.pacer.ranOut(s.route, time.Since(began))
	}
	ready, large := c.hold(ctx, claimed, began)
	r.claimed += (len(claimed) + s.jobsInASlot() - 1) / s.jobsInASlot()
	c.noteClaim(request, len(claimed), began, err)
	if !c.loop.noteClaim(len(claimed)) {
		r.patience = nil
	}
	c.runner.endClaim(time.Since(began), len(ready) == request.Limit && outlook.MayWait)
	c.dispatch(ready, request.Limit*request.Inline)
	if len(large) == 0 && len(claimed) > 0 {
		c.payloadSize /= 4
	}
	failure := c.loadAndStart(ctx, large)
	if len(large) > 0 {
		c.noteStart(failure)
	}
	return cmp.Or(err, failure)
}

// largestClaim bounds the memory of a batch. Past two thousand jobs, a claim costs no less for each.
func largestClaim(slots int) int { return max(slots/2, 2000) }

// noteClaim takes in what a claim found out.
func (c *claimer) noteClaim(request store.ClaimRequest, claimed int, began time.Time, err error) {
	// A batch that was too big to claim in time is halved, and grows again while claims are quick.
	if store.TookTooLong(err) {
		c.batchLimit = max(request.Limit/2, 1)
	} else if err == nil && time.Since(began) < quickClaim {
		c.batchLimit = min(2*c.batchLimit, largestClaim(c.Concurrency))
	}
	r, outlook := &c.round, request.Outlook
	full := claimed == request.Limit || outlook.More
	r.full = r.full || full
	r.limited = r.limited || outlook.Limited
	if outlook.NextStart > 0 {
		r.nextTry = min(r.nextTry, max(outlook.NextStart, shortestRateWait))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastClaim = time.Now()
	c.claimFailure = store.FailureSince(c.claimFailure, err, c.lastClaim)
	if began.Sub(c.startFailedAt) > staleAfter {
		c.startFailure = nil
	}
	if outlook.Limited && !r.full {
		c.limitedAt = c.lastClaim
	}
	// Jobs that a limit, a breaker or a cap holds were not passed over.
	if err == nil && !full && !r.holdsJobs && (!outlook.Limited || outlook.PassedOver) {
		c.shortClaim = began
	}
}

// noteStart records whether claimed jobs could be made ready to run.
func (c *claimer) noteStart(err error) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastClaim, c.startFailedAt = now, now
	c.startFailure = store.FailureSince(c.startFailure, err, now)
}

// hold takes charge of claimed jobs, and sorts them by what they need in order to begin.
func (c *claimer) hold(ctx context.Context, claimed []store.Claimed, claimedAt time.Time) (ready, large []*attempt) {
	attempts := make([]*attempt, len(claimed))
	for i, job := range claimed {
		route := c.routeOf(job.Job.Kind)
		job.Job.MaxAttempts = cmp.Or(job.Job.MaxAttempts, route.MaxAttempts)
		job.Timeout = cmp.Or(job.Timeout, route.Timeout)
		attempts[i] = &attempt{
			Claimed: job, table: c.round.table, route: route, engine: c.Engine, leaseEnds: claimedAt.Add(c.Lease),
			prefetched: c.runner.prefetch.active.Load(),
		}
	}
	c.leases.add(attempts...)
	ready = make([]*attempt, 0, len(claimed))
	for _, a := range attempts {
		admitted, delay := c.pacer.admit(a)
		switch {
		case !admitted:
			c.round.holdsJobs = true
			c.runner.giveBack(delay, a)
		case !c.seat(ctx, a):
			c.runner.giveBack(rand.N(awaitSeatFor), a)
		case a.Unloaded:
			large = append(large, a)
		default:
			ready = append(ready, a)
		}
	}
	return ready, large
}

// dispatch passes on attempts that have their payloads, which take the place of the bytes reserved for them.
func (c *claimer) dispatch(attempts []*attempt, reserved int) {
	var bytes int
	for _, a := range attempts {
		a.size = max(len(a.Job.Payload), a.size)
		bytes += a.size
	}
	c.Shared.adjust(bytes - reserved)
	switch {
	case len(attempts) == 0:
	case c.round.patience != nil:
		c.loop.offer(attempts, c.round.patience)
	default:
		c.runner.add(attempts)
	}
}
