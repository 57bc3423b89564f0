// Package engine claims one queue's jobs, runs their handlers, keeps their
// leases and records their outcomes. It needs PostgreSQL and nothing else, so no
// job waits for Temporal.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/jobs"
)

// An Observer gets a span and a measurement for each job.
type Observer interface {
	StartJob(ctx context.Context, job jobs.Job, traceParent string) (context.Context, trace.Span)
	JobEnded(kind, outcome string, took time.Duration)
}

// A Source says where the queue's jobs are, and whether to run them.
type Source interface {
	// Table returns the queue's table, and whether it is known to be the right one.
	Table() (table store.Table, admitted bool)
	// Held reports a pause or stop that PostgreSQL does not enforce yet.
	Held() bool
}

// Options configure an [Engine].
type Options struct {
	Source      Source
	Shared      *Shared // Nil gives the engine one of its own.
	Keep        store.Retention
	Worker      string
	Concurrency int
	MaxAttempts int
	Lease       time.Duration
	JobTimeout  time.Duration
	Routes      Routes
	ServerURL   string // Where callbacks are served, if they are.
	Logger      *slog.Logger
	Observer    Observer
	Dispatch    Dispatch
	// LoopAnswers is false while Temporal is away or the workflow is not running. If it is nil, all jobs run directly.
	LoopAnswers func() bool
}

// An Engine has Concurrency slots for handlers.
type Engine struct {
	Options

	// Arrived fires when jobs may have been added to the queue.
	Arrived wait.Signal
	// Progressed fires when the tally has changed.
	Progressed wait.Signal
	// recorded fires when outcomes have been written, which frees their room in any limit.
	recorded wait.Signal
	// roomMade and outcomesAdded each wake one goroutine.
	roomMade      chan struct{}
	outcomesAdded chan struct{}
	spareWanted   chan struct{} // Unbuffered: it is taken only by a goroutine that is idle.
	stopped       chan struct{}

	rescuer, promoter *service
	loop              *loop

	// Only the goroutine that claims uses these: the size that payloads lately had if
	// they were too large to come with a claim, and the most jobs that a claim can take in time.
	payloadSize, batchLimit int
	turn                    int // Counts rounds of claims.
	awaitsMemory, claiming  atomic.Bool

	mu sync.Mutex
	// held is every lease whose outcome is not yet recorded.
	held     map[store.Lease]*attempt
	pending  []*attempt // Claimed, and yet to begin.
	spare    bool       // A goroutine is on its way to the first of them.
	running  int
	reserved int        // Slots of the jobs that wait for the loop.
	outcomes []*attempt // To be recorded now.
	refused  []*attempt // To be recorded again.
	halted   bool       // Outcomes are being lost.
	gates    gates
	caps     caps
	hangs    hangs
	endings  health.Endings
	work     health.Work
	tempo    tempo
	// head has the jobs at the front of the line, as the monitor last saw it.
	head []health.Waiting
	// lastClaim is when the last try at a claim ended.
	lastClaim time.Time
	// startFailure is why claimed jobs had to be given back.
	startFailure  *health.Failure
	startFailedAt time.Time
	lastStart     int64 // The number of the latest attempt to begin.
	tally         Tally
	// receiptsUntil is when the last callback that it knows of will have closed.
	receiptsUntil time.Time
	awaiting      []health.Run // Jobs that wait for their callbacks, while that matters.
}

// A Tally counts attempts.
type Tally struct {
	Started int `json:"started"`
	Done    int `json:"done"`
	Failed  int `json:"failed"`
	Direct  int `json:"direct"` // Of those started, the ones that were not fetched for the loop.
}

// Since returns the attempts that an earlier tally lacks.
func (t Tally) Since(earlier Tally) Tally {
	return Tally{t.Started - earlier.Started, t.Done - earlier.Done, t.Failed - earlier.Failed, t.Direct - earlier.Direct}
}

// New returns an engine that does nothing until [Engine.Run].
func New(options Options) *Engine {
	e := &Engine{
		Options: options, held: map[store.Lease]*attempt{}, gates: gates{}, hangs: hangs{}, batchLimit: largestClaim(options.Concurrency),
		roomMade: make(chan struct{}, 1), outcomesAdded: make(chan struct{}, 1),
		spareWanted: make(chan struct{}), stopped: make(chan struct{}),
	}
	if e.Shared == nil {
		e.Shared = NewShared(DefaultPayloadMemory)
	}
	e.loop = &loop{dispatch: e.Dispatch, answers: e.LoopAnswers, arrived: &e.Arrived, start: e.startReserved, tickets: map[int64]*ticket{}}
	e.caps = newCaps(e.Routes, e.Concurrency)
	for key := range e.Routes {
		e.gates[key] = &gate{}
	}
	e.rescuer, e.promoter = newService(e.rescue), newService(e.promote)
	return e
}

// Run works the queue until ctx ends. It then gives running jobs the grace
// period to finish, and releases the rest at no cost to their attempts.
func (e *Engine) Run(ctx context.Context, grace time.Duration) {
	// Leases are renewed and outcomes recorded until the last job has ended.
	draining, stop := context.WithCancel(store.Urgent(context.WithoutCancel(ctx)))
	var loops sync.WaitGroup
	loops.Go(func() { e.keepLeases(draining) })
	loops.Go(func() { e.recordOutcomes(draining) })
	loops.Go(func() { e.serve(ctx, e.rescuer) })
	loops.Go(func() { e.serve(ctx, e.promoter) })
	loops.Go(func() { e.prune(ctx) })
	if e.ServerURL != "" {
		e.mu.Lock()
		e.expectReceipts(time.Now())
		e.mu.Unlock()
		loops.Go(func() { every(ctx, receiptsEvery, func() { e.followCallbacks(ctx) }) })
	}

	e.claiming.Store(true)
	e.claimJobs(store.Urgent(ctx))
	e.claiming.Store(false)
	e.drain(grace)
	stop()
	close(e.stopped)
	loops.Wait()
}

// Tally counts the attempts since the engine was made.
func (e *Engine) Tally() Tally {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.tally
}

// Handles reports whether this worker has a handler for a kind.
func (e *Engine) Handles(kind string) bool { return e.Routes.lookup(kind).Handler != nil }

// staleAfter is how long a failure counts with no fresh try to confirm it.
const staleAfter = 15 * time.Second

// Work reports what claims, writes and handlers have run into.
func (e *Engine) Work() health.Work {
	claiming := e.isClaiming()
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.lastClaim) > staleAfter {
		e.work.ClaimFailure, e.startFailure = nil, nil
	}
	work := e.work
	work.ClaimFailure = cmp.Or(work.ClaimFailure, e.startFailure)
	work.UpkeepFailure = cmp.Or(e.rescuer.failure, e.promoter.failure)
	work.HandlerDownSince, work.Holds.Rests = e.gates.report(e.isRunning)
	work.HandlerHungSince = e.hangs.since(e.isRunning)
	clearing, full := e.Shared.holds()
	work.Holds.TryingApart, work.Holds.MemoryFull = clearing, full || e.awaitsMemory.Load()
	work.Holds.FullKinds = e.caps.full()
	work.Claiming = claiming
	e.account(&work)
	return work
}

func (e *Engine) isRunning(route string) bool {
	for _, a := range e.held {
		if a.route == route && a.isRunning() {
			return true
		}
	}
	return false
}

const (
	// cancelGrace is how long a cancelled handler has to return before its slot is taken back.
	cancelGrace = 3 * time.Second
	flushGrace  = 5 * time.Second
)

func (e *Engine) drain(grace time.Duration) {
	e.Logger.Info("stopping: no more jobs are claimed, and running ones may finish", "grace", grace)
	e.mu.Lock()
	e.giveBackPrefetched()
	e.mu.Unlock()
	if !e.await(grace, func() bool { return e.running+e.reserved == 0 && len(e.pending) == 0 }) {
		e.mu.Lock()
		for _, a := range e.held {
			a.interrupt(jobs.ErrShutdown)
		}
		e.mu.Unlock()
	}
	if !e.await(cancelGrace+flushGrace, func() bool { return len(e.held) == 0 }) {
		e.Logger.Warn("stopping with outcomes unrecorded; their jobs run again when the leases expire", "jobs", e.Work().Unwritten)
	}
}

func (e *Engine) await(limit time.Duration, holds func() bool) bool {
	timeout := time.After(limit)
	for {
		e.mu.Lock()
		ok := holds()
		e.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-e.roomMade:
		case <-timeout:
			return false
		}
	}
}

func wake(sleeper chan struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}
