package engine

import (
	"cmp"
	"context"
	"errors"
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
	plan
	table     store.Table
	free      int
	continues bool // No job is known to have arrived since the last round.
	// patience, unless zero, says that its jobs are for the loop, and how long they may wait for that.
	patience time.Duration

	claimed int
	full    bool // A claim got all that it asked for, or was told that more is waiting.
	limited bool // The queue has limits.
	// blocked, if the process had no room for a claim, fires when it may have.
	blocked <-chan struct{}
}

// fill claims first what each paced route may have, and the rest for the routes that are open.
func (c *claimer) fill(ctx context.Context) (err error) {
	r := &c.round
	r.plan = c.pacer.plan(r.free)
	for route, limit := range r.probes {
		err = c.claimRoute(ctx, route, limit, true)
		if err != nil {
			return err
		}
	}
	// The separate claims and the common one take turns to go first, so that none is starved.
	c.turn++
	for i := 0; i <= len(r.separate) && err == nil && r.claimed < r.free; i++ {
		next := (c.turn + i) % (len(r.separate) + 1)
		if next < len(r.separate) {
			err = c.claimRoute(ctx, r.separate[next], r.free, false)
		} else if !r.common.Only || len(r.common.Kinds) > 0 {
			continues := r.continues && len(r.probes)+len(r.separate) == 0
			err = c.claim(ctx, store.ClaimRequest{Limit: r.free - r.claimed, Kinds: r.common, Continues: continues}, false)
		}
	}
	return err
}

// claimRoute claims for one route, within its cap.
func (c *claimer) claimRoute(ctx context.Context, route string, limit int, probe bool) error {
	r := &c.round
	before := r.claimed
	limit = c.pacer.room(route, min(limit, r.free-before))
	if limit == 0 {
		return nil
	}
	err := c.claim(ctx, store.ClaimRequest{Limit: limit, Kinds: c.Routes.filter(func(key string) bool { return key == route })}, probe)
	probed := probe && r.claimed > before
	c.pacer.noteClaim(route, probed, r.claimed-before < limit && r.blocked == nil)
	if probed {
		r.nextTry = min(r.nextTry, rampStep)
	}
	return err
}

// claim makes one claim, and starts each of its jobs or gives it back.
func (c *claimer) claim(ctx context.Context, request store.ClaimRequest, probe bool) error {
	r := &c.round
	request.Limit, request.Inline, r.blocked = c.Shared.beginClaim(min(request.Limit, c.batchLimit), c.payloadSize)
	if r.blocked != nil {
		return nil
	}
	var outlook store.Outlook
	request.Outlook = &outlook
	request.Lease = c.Lease
	request.Worker = c.Worker
	request.Brief = c.runner.beginClaim()
	c.mu.Lock()
	request.Passing = slices.ContainsFunc(c.head, func(job health.Waiting) bool { return !request.Kinds.Admits(job.Kind) })
	c.mu.Unlock()

	began := time.Now()
	// Once sent, a claim may commit, so its answer is always waited for.
	claimed, err := r.table.Claim(context.WithoutCancel(ctx), request)
	ready, large, suspects := c.hold(claimed, began, probe)
	c.noteClaim(request, len(claimed), began, err)
	if !c.loop.noteClaim(len(claimed)) {
		r.patience = 0
	}
	c.runner.endClaim(time.Since(began), len(ready) == request.Limit && outlook.MayWait)
	c.dispatch(ready, request.Limit*request.Inline)
	if len(large) == 0 && len(claimed) > 0 {
		c.payloadSize /= 4
	}
	failure := c.loadAndStart(ctx, large)
	c.Shared.adjust(-1, 0)
	if len(suspects) > 0 {
		failure = errors.Join(failure, c.runAlone(ctx, suspects))
	}
	if len(large)+len(suspects) > 0 {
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
	r.claimed += claimed
	r.full = r.full || full
	r.limited = r.limited || outlook.Limited
	if outlook.NextStart > 0 {
		r.nextTry = min(r.nextTry, max(outlook.NextStart, shortestRateWait))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastClaim = time.Now()
	c.claimFailure = store.FailureSince(c.claimFailure, err, began)
	if began.Sub(c.startFailedAt) > staleAfter {
		c.startFailure = nil
	}
	if outlook.Limited && !r.full {
		c.limitedAt = c.lastClaim
	}
	// Jobs that a limit, a gate or a cap holds were not passed over.
	if err == nil && !full && len(r.probes) == 0 && !c.pacer.holdsJobs() && (!outlook.Limited || outlook.PassedOver) {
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
func (c *claimer) hold(claimed []store.Claimed, claimedAt time.Time, probe bool) (ready, large, suspects []*attempt) {
	var crashed int
	attempts := make([]*attempt, len(claimed))
	for i, job := range claimed {
		key := c.Routes.keyOf(job.Job.Kind)
		job.Job.MaxAttempts = cmp.Or(job.Job.MaxAttempts, c.Routes[key].MaxAttempts, c.MaxAttempts)
		job.Timeout = cmp.Or(job.Timeout, c.Routes[key].Timeout, c.JobTimeout)
		attempts[i] = &attempt{
			Claimed: job, table: c.round.table, route: key, serverURL: c.ServerURL, leaseEnds: claimedAt.Add(c.Lease),
			probe: probe, prefetched: c.runner.prefetch.active.Load(),
		}
		if job.Setbacks.Crashes > 0 {
			crashed++
		}
	}
	c.leases.add(attempts...)
	ready = make([]*attempt, 0, len(claimed))
	for _, a := range attempts {
		switch {
		case !c.pacer.admit(a):
			c.runner.giveBack(a)
		case runsAlone(a, crashed):
			a.dropInput()
			a.prefetched = false
			suspects = append(suspects, a)
		case a.Unloaded:
			large = append(large, a)
		default:
			ready = append(ready, a)
		}
	}
	return ready, large, suspects
}

// dispatch passes on attempts that have their payloads, which take the place of the bytes reserved for them.
func (c *claimer) dispatch(attempts []*attempt, reserved int) {
	var bytes int
	for _, a := range attempts {
		a.size = max(len(a.Job.Payload), a.size)
		bytes += a.size
	}
	c.Shared.adjust(len(attempts), bytes-reserved)
	switch {
	case len(attempts) == 0:
	case c.round.patience > 0:
		c.loop.offer(attempts, c.round.patience)
	default:
		c.runner.add(attempts)
	}
}
