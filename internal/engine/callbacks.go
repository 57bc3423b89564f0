package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/callback"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// receiptsEvery is how often receipts are read while any callback may be open.
const receiptsEvery = time.Second

// callbacks follows the jobs that finish later, so that they count as this worker's successes and failures.
type callbacks struct {
	*Engine

	mu       sync.Mutex
	until    time.Time    // When the last callback that it knows of will have closed.
	awaiting []health.Run // Jobs that wait for their callbacks, while that matters.
}

// CallbackURL is made only for the handlers that ask.
func (a *attempt) CallbackURL() string {
	if a.engine.ServerURL == "" {
		return ""
	}
	a.hasCallback.Store(true)
	return a.engine.ServerURL + callback.Path + callback.NewTicket(a.Job.Queue, a.Job.ID, a.Job.Life, a.Token).Encode()
}

// expect has receipts read for so long, and a little more.
func (c *callbacks) expect(within time.Duration) {
	until := time.Now().Add(within + 5*receiptsEvery)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.until = health.Later(c.until, until)
}

func (c *callbacks) awaited() []health.Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaiting
}

var errNoCallback = errors.New("timed out: the handler answered Canaryq-Finish: later, and its callback was told no outcome in time")

// endsByCallback reports whether an expired lease is no sign of a crash.
func endsByCallback(lease store.Expired) bool {
	return lease.AwaitsCallback() || lease.Setbacks.Reply.Under == lease.Token && lease.Token != 0
}

// end decides on an attempt whose callback got a failure or a snooze, or nothing in time.
func (c *callbacks) end(a *attempt, lease store.Expired) store.Outcome {
	reply := lease.Setbacks.Reply
	err, class := errors.New(reply.Error), "an error sent to their callback"
	switch {
	case reply.Under != lease.ClaimToken():
		err, class = errNoCallback, "a timeout, their callback never being called"
	case reply.Error == "":
		err = jobs.Snooze(reply.Snooze)
	case reply.Permanent:
		err = jobs.Permanent(err)
	}
	decision := rules.Decide(rules.Attempt{Job: a.Job, Err: err, Retry: a.route.Retry})
	// Every worker finds the lease, and the one whose write takes counts it.
	a.settled = func(ctx context.Context, status store.LeaseStatus) {
		if status != store.Recorded {
			return
		}
		took := max(time.Since(lease.StartedAt), 0)
		c.runner.noteEnding(ctx, a, lease.StartedAt, Ending{Outcome: decision.Outcome, Took: took, RetryIn: decision.Delay, Class: class})
		if decision.Outcome.Failed() {
			c.expect(cmp.Or(a.route.Timeout, c.JobTimeout))
		}
		c.Arrived.Notify()
	}
	return toRecord(lease.Lease, decision)
}

func (c *callbacks) run(ctx context.Context) {
	c.expect(0)
	every(ctx, receiptsEvery, func() {
		awaiting := c.follow(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.awaiting = awaiting
	})
}

// follow counts the jobs that callbacks have made done. Where failures are quick and successes
// slow, the jobs that still wait may be the successes, so while jobs fail it returns those.
func (c *callbacks) follow(ctx context.Context) []health.Run {
	c.mu.Lock()
	expected := time.Now().Before(c.until)
	c.mu.Unlock()
	table, admitted := c.Source.Table()
	if !expected || !admitted {
		return nil
	}
	receipts, err := table.Callbacks().TakeReceipts(ctx)
	store.WarnOfRefusal(c.Logger, "cannot count the jobs that callbacks have finished", err)
	for _, receipt := range receipts {
		a := &attempt{Claimed: store.Claimed{Job: jobs.Job{Kind: receipt.Kind}}}
		c.runner.noteEnding(ctx, a, receipt.StartedAt, Ending{Outcome: rules.Done, Took: receipt.Took})
		c.expect(c.JobTimeout) // After a restart, more may be open.
	}
	if !c.runner.isFailing() {
		return nil
	}
	awaiting, err := table.Callbacks().Awaiting(ctx)
	store.WarnOfRefusal(c.Logger, "cannot list the jobs that wait for their callbacks", err)
	if err != nil {
		return c.awaited()
	}
	return awaiting
}
