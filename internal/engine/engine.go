// Package engine claims one queue's jobs, runs their handlers, keeps their
// leases and records their outcomes. A running job belongs to the engine, not
// to the activity that claimed it, so it outlives any trouble with Temporal.
package engine

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/canaryq/canaryq/internal/broadcast"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// An Observer gets a span and a measurement for each job.
type Observer interface {
	StartJob(ctx context.Context, job jobs.Job, traceParent string) (context.Context, trace.Span)
	JobEnded(kind, outcome string, took time.Duration)
}

// Options configure a [Engine].
type Options struct {
	Worker      string
	Concurrency int
	MaxAttempts int
	Lease       time.Duration
	JobTimeout  time.Duration
	Routes      Routes
	Logger      *slog.Logger
	Observer    Observer
}

// A Engine has Concurrency slots for handlers.
type Engine struct {
	Options

	// Arrived fires when jobs may have been added to the queue.
	Arrived broadcast.Signal
	// roomMade and outcomesAdded each wake one goroutine.
	roomMade      chan struct{}
	outcomesAdded chan struct{}
	streaming     sync.Mutex

	mu sync.Mutex
	// held is every lease whose outcome is not yet recorded.
	held     map[store.Lease]*attempt
	running  int
	outcomes []*attempt // To be recorded now.
	refused  []*attempt // To be recorded again.
	starting bool       // A batch is being started, and its quick jobs' outcomes are gathered for one write.
	halted   bool       // Outcomes are being lost.
	stopping bool
	outages  outages
	hangs    hangs
	work     health.Work
	// lastClaim is when a claim was last tried.
	lastClaim time.Time
	tally     Tally
}

// A Tally counts attempts.
type Tally struct {
	Started int `json:"started"`
	Done    int `json:"done"`
	Failed  int `json:"failed"`
}

// New returns a engine. Nothing is recorded or renewed until [Engine.Run].
func New(options Options) *Engine {
	return &Engine{
		Options: options, held: map[store.Lease]*attempt{}, outages: outages{}, hangs: hangs{},
		roomMade: make(chan struct{}, 1), outcomesAdded: make(chan struct{}, 1),
	}
}

// Run keeps leases and records outcomes until ctx ends, which should be after
// [Engine.Shutdown] has returned.
func (e *Engine) Run(ctx context.Context) {
	var both sync.WaitGroup
	both.Go(func() { e.keepLeases(ctx) })
	both.Go(func() { e.recordOutcomes(ctx) })
	both.Wait()
}

// Handles reports whether this worker has a handler for a kind.
func (e *Engine) Handles(kind string) bool { return e.Routes.lookup(kind).Handler != nil }

// staleAfter is how long a failure counts with no fresh try to confirm it.
const staleAfter = 15 * time.Second

// Work reports what claims, writes and handlers have run into.
func (e *Engine) Work() health.Work {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.lastClaim) > staleAfter {
		e.work.ClaimFailure = nil
	}
	work := e.work
	work.HandlerDownSince, work.HandlerHungSince = e.outages.since(), e.hangs.since(e.isRunning)
	return work
}

func (e *Engine) isRunning(route string) bool {
	for _, a := range e.held {
		if a.route == route && !a.ended {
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

// Shutdown stops claiming, gives running jobs the grace period to finish, and
// releases the rest at no cost to their attempts.
func (e *Engine) Shutdown(grace time.Duration) {
	e.mu.Lock()
	e.stopping = true
	e.mu.Unlock()
	wake(e.roomMade)
	e.streaming.Lock() // A claim under way starts its jobs first.
	defer e.streaming.Unlock()

	e.Logger.Info("stopping: no more jobs are claimed, and running ones may finish", "grace", grace)
	if !e.await(grace, func() bool { return e.running == 0 }) {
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
