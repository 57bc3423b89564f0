// Package runner claims one queue's jobs, runs their handlers, keeps their
// leases and records their outcomes. A running job belongs to the runner, not
// to the activity that claimed it, so it outlives any trouble with Temporal.
package runner

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/canaryq/canaryq/internal/bell"
	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// An Observer gets a span and a measurement for each job.
type Observer interface {
	StartJob(ctx context.Context, job jobs.Job, traceParent string) (context.Context, trace.Span)
	JobEnded(kind, outcome string, took time.Duration)
}

// Options configure a [Runner].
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

// A Runner has Concurrency slots for handlers.
type Runner struct {
	Options

	// Arrived rings when jobs may have been added to the queue.
	Arrived bell.Bell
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
	work     sight.Work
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

// New returns a runner. Nothing is recorded or renewed until [Runner.Run].
func New(options Options) *Runner {
	return &Runner{
		Options: options, held: map[store.Lease]*attempt{}, outages: outages{}, hangs: hangs{},
		roomMade: make(chan struct{}, 1), outcomesAdded: make(chan struct{}, 1),
	}
}

// Run keeps leases and records outcomes until ctx ends, which should be after
// [Runner.Shutdown] has returned.
func (r *Runner) Run(ctx context.Context) {
	var both sync.WaitGroup
	both.Go(func() { r.keepLeases(ctx) })
	both.Go(func() { r.recordOutcomes(ctx) })
	both.Wait()
}

// Handles reports whether this worker has a handler for a kind.
func (r *Runner) Handles(kind string) bool { return r.Routes.lookup(kind).Handler != nil }

// staleAfter is how long a failure counts with no fresh try to confirm it.
const staleAfter = 15 * time.Second

// Work reports what claims, writes and handlers have run into.
func (r *Runner) Work() sight.Work {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.lastClaim) > staleAfter {
		r.work.ClaimFailure = nil
	}
	work := r.work
	work.HandlerDownSince, work.HandlerHungSince = r.outages.since(), r.hangs.since(r.isRunning)
	return work
}

func (r *Runner) isRunning(route string) bool {
	for _, a := range r.held {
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
func (r *Runner) Shutdown(grace time.Duration) {
	r.mu.Lock()
	r.stopping = true
	r.mu.Unlock()
	wake(r.roomMade)
	r.streaming.Lock() // A claim under way starts its jobs first.
	defer r.streaming.Unlock()

	r.Logger.Info("stopping: no more jobs are claimed, and running ones may finish", "grace", grace)
	if !r.await(grace, func() bool { return r.running == 0 }) {
		r.mu.Lock()
		for _, a := range r.held {
			a.interrupt(jobs.ErrShutdown)
		}
		r.mu.Unlock()
	}
	if !r.await(cancelGrace+flushGrace, func() bool { return len(r.held) == 0 }) {
		r.Logger.Warn("stopping with outcomes unrecorded; their jobs run again when the leases expire", "jobs", r.Work().Unwritten)
	}
}

func (r *Runner) await(limit time.Duration, holds func() bool) bool {
	timeout := time.After(limit)
	for {
		r.mu.Lock()
		ok := holds()
		r.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-r.roomMade:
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
