package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

const (
	// While jobs run, and for a moment after, the engine also polls: behind a
	// pooler no NOTIFY arrives, and most adopted tables send none.
	busyPoll    = 100 * time.Millisecond
	slowestPoll = 2 * time.Second
	linger      = 300 * time.Millisecond
	// An idle engine is woken by a NOTIFY or by the monitor.
	untilWoken      = time.Hour
	retryClaimAfter = time.Second
	quickClaim      = time.Second
)

// claimJobs fills free slots straight from the table, until the engine stops.
func (e *Engine) claimJobs(ctx context.Context) {
	var lastBusy time.Time
	var leftSince time.Time // Since when jobs have been left for a Fetch.
	for searched := (<-chan struct{})(nil); ctx.Err() == nil; {
		arrived, recorded := e.Arrived.Next(), e.recorded.Next()
		forLoop, fetching := e.loop.state()
		slots := e.slots(!forLoop)
		table, admitted := e.Source.Table()
		if slots.busy {
			lastBusy = time.Now()
		}
		switch {
		case !admitted || e.Source.Held():
			leftSince = time.Time{}
			wait.For(ctx, arrived, untilWoken)
			continue
		case slots.free <= 0:
			leftSince = time.Time{}
			wait.For(ctx, e.roomMade, untilWoken)
			continue
		}
		leftSince = cmp.Or(leftSince, time.Now())
		if left := time.Since(leftSince); fetching {
			slots.patience = max(loopPatience-left, time.Nanosecond)
			slots.free = min(slots.free, largestFetch)
		} else if forLoop && left < e.loop.fetchWait() {
			wait.For(ctx, arrived, e.loop.fetchWait()-left)
			continue
		}

		continues := searched != nil && !wait.Fired(searched)
		searched = arrived
		began := time.Now()
		round, err := e.fill(ctx, table, slots, continues)
		if round.claimed > 0 {
			lastBusy = time.Now()
		}
		if fetching || !round.full || round.claimed == slots.free { // Otherwise the rest have had their wait.
			leftSince = time.Time{}
		}
		// A poll would take the jobs that are meant for a Fetch elsewhere, before they have had their wait.
		polls := time.Since(lastBusy) < linger && (!forLoop || fetching && round.claimed == 0)
		switch {
		case err != nil:
			wait.Sleep(ctx, retryClaimAfter)
		case round.blocked != nil:
			wait.For(ctx, round.blocked, untilWoken)
		case round.full:
		case round.limited:
			awaitLimit(ctx, arrived, recorded, round, time.Since(began), polls)
		case polls:
			// A slow search that finds little, as with no index, is not repeated at once.
			wait.For(ctx, arrived, min(max(busyPoll, 4*time.Since(began)), slowestPoll, round.nextTry))
		default:
			wait.For(ctx, arrived, round.nextTry)
		}
	}
}

// slots is what the next claim may ask for.
type slots struct {
	free     int
	prefetch bool // Its jobs are to wait for slots that are not free yet.
	busy     bool
	patience time.Duration // As in [attempt].
}

func (e *Engine) slots(mayPrefetch bool) slots {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := slots{prefetch: mayPrefetch && e.prefetches(), busy: len(e.held) > 0}
	e.tempo.prefetching = s.prefetch
	switch batch := min(2*e.Concurrency, largestClaim(e.Concurrency)); { // As many as one write can take.
	case s.prefetch && e.unrecorded() <= min(2*e.Concurrency, e.running+batch):
		s.free = batch
	case !s.prefetch && len(e.pending) == 0:
		s.free = e.room()
	}
	return s
}

// A round is what came of one attempt to fill the free slots.
type round struct {
	slots
	claimed int
	full    bool // It got all that it asked for, or was told that more is waiting.
	limited bool // The queue has limits.
	// blocked, if the process had no room for a claim, fires when it may have.
	blocked <-chan struct{}
	nextTry time.Duration // Until a paced route may have jobs again, or a rate allows one.
}

// fill claims up to free jobs and starts them: first what each paced route may
// have, and the rest for the routes that are open.
func (e *Engine) fill(ctx context.Context, table store.Table, slots slots, continues bool) (r round, err error) {
	free := slots.free
	r.slots = slots
	var tries map[string]int
	e.mu.Lock()
	tries, r.nextTry = e.gates.dueForTries(min(free, e.Concurrency), e.isProbing)
	var apart []string
	for key := range e.caps {
		if e.caps.isApart(key) && e.gates.isOpen(key) {
			apart = append(apart, key)
		}
	}
	common := e.Routes.filter(e.inCommonClaim)
	e.mu.Unlock()

	for route, limit := range tries {
		before := r.claimed
		if err = e.claimRoute(ctx, table, route, min(limit, free-r.claimed), true, &r); r.claimed > before {
			e.mu.Lock()
			e.gates[route].letThrough(time.Now(), e.Concurrency)
			e.mu.Unlock()
			r.nextTry = min(r.nextTry, rampStep)
		}
		if err != nil || r.claimed == free {
			return r, err
		}
	}
	// The kinds that are claimed apart and the common claim take turns to go first, so that none is starved.
	slices.Sort(apart)
	e.turn++
	for i := 0; i <= len(apart) && err == nil && r.claimed < free; i++ {
		if next := (e.turn + i) % (len(apart) + 1); next < len(apart) {
			err = e.claimRoute(ctx, table, apart[next], free-r.claimed, false, &r)
		} else if !common.Only || len(common.Kinds) > 0 {
			request := store.ClaimRequest{Limit: free - r.claimed, Kinds: common, Continues: continues && len(tries) == 0 && len(apart) == 0}
			err = e.claim(ctx, table, request, false, &r)
		}
	}
	return r, err
}

func (e *Engine) inCommonClaim(route string) bool {
	return e.gates.isOpen(route) && !e.caps.isApart(route)
}

// claimRoute claims for one route, within its cap.
func (e *Engine) claimRoute(ctx context.Context, table store.Table, route string, limit int, probe bool, r *round) error {
	e.mu.Lock()
	limit = e.caps.room(route, limit)
	e.mu.Unlock()
	if limit == 0 {
		return nil
	}
	before := r.claimed
	err := e.claim(ctx, table, store.ClaimRequest{Limit: limit, Kinds: e.Routes.filter(func(key string) bool { return key == route })}, probe, r)
	if r.claimed-before < limit && r.blocked == nil {
		e.mu.Lock()
		e.caps.ranDry(route)
		e.mu.Unlock()
	}
	return err
}

func (e *Engine) isProbing(route string) bool {
	for _, a := range e.held {
		if a.route == route && a.probe && !a.ended {
			return true
		}
	}
	return false
}

// claim makes one claim, and starts each of its jobs or gives it back.
func (e *Engine) claim(ctx context.Context, table store.Table, request store.ClaimRequest, probe bool, r *round) error {
	var room grant
	if room, r.blocked = e.Shared.beginClaim(min(request.Limit, e.batchLimit), e.payloadSize); r.blocked != nil {
		return nil
	}
	request.Limit, request.Inline, request.Lease, request.Worker = room.jobs, room.bytesEach, e.Lease, e.Worker
	var outlook store.Outlook
	request.Outlook = &outlook
	e.addHints(&request)
	began := time.Now()
	// Once sent, a claim may commit, so its answer is always waited for.
	claimed, err := table.Claim(context.WithoutCancel(ctx), request)
	e.resize(request.Limit, time.Since(began), err)
	r.claimed, r.full = r.claimed+len(claimed), r.full || len(claimed) == request.Limit || outlook.More
	e.noteLimits(outlook, r)

	// A limit is a reason for a claim to come back short.
	short := err == nil && len(claimed) < request.Limit && !probe && !outlook.More && (!outlook.Limited || outlook.PassedOver)
	ready, large, suspects := e.hold(table, claimed, began, probe, r.prefetch)
	if e.loop.noteClaim(len(claimed)) {
		for _, a := range slices.Concat(ready, large) {
			a.patience = r.patience
		}
	}
	backlog := len(ready) == request.Limit && outlook.MayWait
	e.noteClaim(began, short, backlog, err)
	e.dispatch(ready, room.jobs*room.bytesEach)
	if len(large) == 0 && len(claimed) > 0 {
		e.payloadSize /= 4
	}
	failure := e.loadAndStart(ctx, large)
	e.Shared.adjust(-1, 0)
	if len(suspects) > 0 {
		failure = errors.Join(failure, e.tryApart(ctx, suspects))
	}
	if len(large)+len(suspects) > 0 {
		e.noteStart(failure)
	}
	return cmp.Or(err, failure)
}

// largestClaim bounds the memory of a batch. Past two thousand jobs, a claim costs no less for each.
func largestClaim(slots int) int { return max(slots/2, 2000) }

// resize halves a batch that was too big to claim in time, and lets it grow again while claims are quick.
func (e *Engine) resize(limit int, took time.Duration, err error) {
	switch {
	case store.TookTooLong(err):
		e.batchLimit = max(limit/2, 1)
	case err == nil && took < quickClaim:
		e.batchLimit = min(2*e.batchLimit, largestClaim(e.Concurrency))
	}
}

// hold takes charge of claimed jobs, and sorts them by what they need in order to begin.
func (e *Engine) hold(table store.Table, claimed []store.Claimed, claimedAt time.Time, probe, prefetch bool) (ready, large, suspects []*attempt) {
	var crashed int
	for i := range claimed {
		if claimed[i].Setbacks.Crashes > 0 {
			crashed++
		}
	}
	ready = make([]*attempt, 0, len(claimed))
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, job := range claimed {
		a := e.newAttempt(table, job, claimedAt)
		switch a.probe, a.prefetched, e.held[a.lease()] = probe, prefetch, a; {
		case !e.caps.take(a):
			a.payload = nil
			e.queueOutcome(a, a.unstarted())
		case runsAlone(a.Claimed, crashed):
			a.payload, a.prefetched, suspects = nil, false, append(suspects, a)
		case a.Unloaded:
			large = append(large, a)
		default:
			ready = append(ready, a)
		}
	}
	return ready, large, suspects
}

func (e *Engine) noteClaim(began time.Time, short, backlog bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tempo.backlog, e.tempo.claimTook = backlog, min(time.Since(began), longestBriefRun)
	e.lastClaim, e.work.ClaimFailure = time.Now(), store.FailureSince(e.work.ClaimFailure, err, began)
	if e.startFailure != nil && began.Sub(e.startFailedAt) > staleAfter {
		e.startFailure = nil
	}
	for key := range e.gates { // The jobs of a paced or capped route were not passed over.
		short = short && e.inCommonClaim(key)
	}
	if short {
		e.work.ShortClaim = began
	}
}

// noteStart records whether claimed jobs could be made ready to run.
func (e *Engine) noteStart(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastClaim, e.startFailedAt = time.Now(), time.Now()
	e.startFailure = store.FailureSince(e.startFailure, err, e.lastClaim)
}
