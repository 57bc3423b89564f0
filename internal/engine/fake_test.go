package engine

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

type state string

const (
	ready     state = "ready"
	scheduled state = "scheduled"
	running   state = "running"
	done      state = "done"
	dead      state = "dead"
	cancelled state = "cancelled"
)

type row struct {
	id, kind          string
	state             state
	size, attempts    int
	runAt, leaseUntil time.Time
	token             int64
	setbacks          store.Setbacks
	lastError         string
}

// A fakeQueue is a job table in memory. Its methods take its mutex; tests use edit and count.
type fakeQueue struct {
	mu     sync.Mutex
	rows   []*row
	tokens int64

	claims, batches []int // The size of each claim asked for, and of each write.
	prunes          int
	connections     int
	claimTakes      time.Duration
	writeTakes      time.Duration
	refuseWrite     func(id string) store.WriteResult
	refuseClaim     func(limit int) error
	room            func(store.ClaimRequest) int // Stands in for a limit.
}

func (q *fakeQueue) edit(do func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	do()
}

func (q *fakeQueue) add(n int, kind string, size int) {
	q.edit(func() {
		for range n {
			q.rows = append(q.rows, &row{id: strconv.Itoa(len(q.rows) + 1), kind: kind, state: ready, size: size, runAt: time.Now()})
		}
	})
}

func (q *fakeQueue) count(matches func(*row) bool) (n int) {
	q.edit(func() {
		for _, r := range q.rows {
			if matches(r) {
				n++
			}
		}
	})
	return n
}

func (q *fakeQueue) in(s state) int { return q.count(func(r *row) bool { return r.state == s }) }

// doneAtFirstAttempt counts the jobs that succeeded and paid for nothing.
func (q *fakeQueue) doneAtFirstAttempt() int {
	return q.count(func(r *row) bool { return r.state == done && r.attempts == 1 })
}

func (q *fakeQueue) row(id int) (r row) {
	q.edit(func() { r = *q.rows[id-1] })
	return r
}

func (q *fakeQueue) held(lease store.Lease) (*row, store.LeaseStatus) {
	id, _ := strconv.Atoi(lease.ID)
	r := q.rows[id-1]
	switch {
	case r.state == cancelled:
		return r, store.Cancelled
	case r.state != running || r.token != lease.Token:
		return r, store.Lost
	default:
		return r, store.Held
	}
}

// A connection is one worker's way to the queue. Once cut, as by a crash, nothing gets through.
type connection struct {
	store.Table // The engine does not call the rest.
	*fakeQueue
	cut, refused, onHold bool
}

var errCut = &pgconn.PgError{Code: "08006"}

// use runs a statement.
func (c *connection) use(do func() error) (err error) {
	c.edit(func() {
		err = errCut
		if !c.cut {
			err = do()
		}
	})
	return err
}

func (c *connection) Claim(_ context.Context, request store.ClaimRequest) (claimed []store.Claimed, err error) {
	time.Sleep(c.claimTakes)
	err = c.use(func() error {
		c.claims = append(c.claims, request.Limit)
		if c.refuseClaim != nil && c.refuseClaim(request.Limit) != nil {
			return c.refuseClaim(request.Limit)
		}
		request.Outlook.MayWait = true
		c.tokens++
		if c.room != nil {
			request.Limit = c.room(request)
		}
		line := slices.DeleteFunc(slices.Clone(c.rows), func(r *row) bool {
			return r.state != ready || slices.Contains(request.Kinds.Kinds, r.kind) != request.Kinds.Only
		})
		slices.SortStableFunc(line, func(a, b *row) int { return a.runAt.Compare(b.runAt) })
		for _, r := range line[:min(len(line), request.Limit)] {
			r.state, r.attempts, r.token, r.leaseUntil = running, r.attempts+1, c.tokens, time.Now().Add(request.Lease)
			job := store.Claimed{Job: jobs.Job{ID: r.id, Kind: r.kind, Attempt: r.attempts}, Token: r.token, Setbacks: r.setbacks}
			claimed = append(claimed, withPayload(job, r, request.Inline))
		}
		return nil
	})
	return claimed, err
}

func withPayload(job store.Claimed, r *row, most int) store.Claimed {
	job.Job.Payload, job.Unloaded = nil, r.size > most
	if !job.Unloaded {
		job.Job.Payload = bytes.Repeat([]byte("1"), r.size)
	}
	return job
}

func (c *connection) Load(_ context.Context, claimed []store.Claimed, most int) (loaded []store.Claimed, err error) {
	err = c.use(func() error {
		for _, job := range claimed {
			r, _ := c.held(job.Lease())
			if r.kind == "unreadable" {
				return &pgconn.PgError{Code: "54000"}
			}
			job.Size = r.size
			loaded = append(loaded, withPayload(job, r, most))
		}
		return nil
	})
	return loaded, err
}

func (c *connection) SetCrashes(_ context.Context, lease store.Lease, crashes int) (counted bool, err error) {
	err = c.use(func() error {
		r, status := c.held(lease)
		counted = status == store.Held
		if counted {
			r.setbacks.Crashes = crashes
		}
		return nil
	})
	return counted, err
}

func (c *connection) Renew(_ context.Context, leases []store.Lease, length time.Duration) (renewals []store.Renewal, err error) {
	err = c.use(func() error {
		for _, lease := range leases {
			r, status := c.held(lease)
			if status == store.Held {
				r.leaseUntil = time.Now().Add(length)
			}
			renewals = append(renewals, store.Renewal{Status: status, Remaining: length})
		}
		return nil
	})
	return renewals, err
}

func (c *connection) Finish(_ context.Context, outcomes []store.Outcome) []store.WriteResult {
	time.Sleep(c.writeTakes)
	results := slices.Repeat([]store.WriteResult{{Failure: new(store.Classify(errCut))}}, len(outcomes))
	_ = c.use(func() error {
		c.batches = append(c.batches, len(outcomes))
		for i, outcome := range outcomes {
			results[i] = c.write(outcome)
		}
		return nil
	})
	return results
}

func (q *fakeQueue) write(o store.Outcome) store.WriteResult {
	if q.refuseWrite != nil && q.refuseWrite(o.ID).Failure != nil {
		return q.refuseWrite(o.ID)
	}
	r, status := q.held(o.Lease)
	if status != store.Held {
		return store.WriteResult{Status: status}
	}
	r.state = map[store.Ending]state{store.Done: done, store.Dead: dead, store.Retry: ready, store.Released: ready}[o.Ending]
	r.setbacks, r.lastError = o.Setbacks, cmp.Or(o.Error, r.lastError)
	if o.Ending == store.Released {
		r.attempts--
	}
	if r.state == ready && o.Delay != store.InPlace {
		r.runAt = time.Now().Add(o.Delay)
		if o.Delay > 0 {
			r.state = scheduled
		}
	}
	return store.WriteResult{Status: store.Recorded}
}

func (r *row) isDue() bool      { return r.state == scheduled && !r.runAt.After(time.Now()) }
func (r *row) hasExpired() bool { return r.state == running && r.leaseUntil.Before(time.Now()) }

func (c *connection) Promote(context.Context) error {
	return c.use(func() error {
		for _, r := range c.rows {
			if r.isDue() {
				r.state = ready
			}
		}
		return nil
	})
}

func (c *connection) Expired(context.Context) (expired []store.Expired, err error) {
	err = c.use(func() error {
		for _, r := range c.rows {
			if r.hasExpired() {
				lease := store.Lease{ID: r.id, Token: r.token}
				expired = append(expired, store.Expired{Lease: lease, Attempt: r.attempts, Setbacks: r.setbacks})
			}
		}
		return nil
	})
	return expired, err
}

// Pruner's pass has three batches.
func (c *connection) Pruner(store.Retention) *store.Pruner {
	return &store.Pruner{Finally: func(context.Context) (more bool, _ error) {
		c.edit(func() { c.prunes++; more = c.prunes%3 != 0 })
		return more, nil
	}}
}

type source struct{ *connection }

func (s source) Table() (_ store.Table, admitted bool) {
	s.edit(func() { admitted = !s.refused })
	return s.connection, admitted
}

func (s source) Held() (held bool) {
	s.edit(func() { held = s.onHold })
	return held
}

type noObserver struct{}

func (noObserver) StartJob(ctx context.Context, _ jobs.Job, _ string) (context.Context, trace.Span) {
	return ctx, noop.Span{}
}
func (noObserver) JobEnded(string, string, time.Duration) {}

const (
	testLease = 6 * time.Second
	testGrace = 10 * time.Second
)

// A testWorker is a running engine.
type testWorker struct {
	*Engine
	conn *connection
	stop func() // Returns once the engine has.
}

func options(handler jobs.Handler) Options {
	return Options{
		Shared: NewShared(1 << 20), Concurrency: 100, MaxAttempts: 5, Lease: testLease, JobTimeout: time.Hour,
		Keep: store.Retention{Done: time.Hour, Dead: time.Hour}, Routes: Routes{AnyKind: {Handler: handler}},
		Logger: slog.New(slog.DiscardHandler), Observer: noObserver{},
	}
}

// run starts an engine that nothing wakes.
func (c *connection) run(t *testing.T, o Options) *testWorker {
	o.Source = source{c}
	ctx, cancel := context.WithCancel(context.Background())
	var engine sync.WaitGroup
	w := &testWorker{Engine: New(o), conn: c, stop: func() { cancel(); engine.Wait() }}
	engine.Go(func() { w.Run(ctx, testGrace) })
	t.Cleanup(w.stop)
	return w
}

func (q *fakeQueue) connect() *connection {
	q.edit(func() { q.connections++ })
	return &connection{fakeQueue: q}
}

// work starts an engine, and looks at the queue for it as the monitor does.
func (c *connection) work(t *testing.T, o Options) *testWorker {
	w := c.run(t, o)
	go func() {
		for wait.Sleep(t.Context(), 250*time.Millisecond) {
			w.Notice(health.Snapshot{
				Head:            make([]health.Waiting, min(c.in(ready), 1)),
				HasDueScheduled: c.count((*row).isDue) > 0, HasExpiredLeases: c.count((*row).hasExpired) > 0,
			})
			w.Work()
		}
	}()
	return w
}

// inBubble runs a test on a fake clock.
func inBubble(t *testing.T, test func(t *testing.T, q *fakeQueue)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &fakeQueue{}) })
}

// pass lets time go by, and what is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func succeed(context.Context, jobs.Job) error { return nil }

// taking is a handler that succeeds after a while, unless it is interrupted.
func taking(d time.Duration) jobs.Handler {
	return func(ctx context.Context, _ jobs.Job) error {
		wait.Sleep(ctx, d)
		return context.Cause(ctx)
	}
}

// A gauge follows a sum and its highest value.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.most = max(g.most, g.now)
}

func (g *gauge) peak() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.most
}
