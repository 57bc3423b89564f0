// Package engine works one queue. A job passes from the claimer to the runner, by
// way of the loop if its queue is calm, and its outcome from there to the recorder.
// Meanwhile leases keeps it for this worker. The engine needs PostgreSQL and nothing else.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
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
	Shared      *Shared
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
//
// Its parts reach each other through it, and each has its own state and mutex.
// Only the runner calls other parts while it holds its own.
type Engine struct {
	Options
	// Arrived fires when jobs may have been added to the queue.
	Arrived wait.Signal

	routes            map[string]*route
	hasBatches        bool
	claimer           claimer
	loop              loop
	runner            runner
	pacer             pacer
	recorder          recorder
	leases            leases
	callbacks         callbacks
	rescuer, promoter service
}

// New returns an engine that does nothing until [Engine.Run].
func New(options Options) *Engine {
	e := &Engine{Options: options, routes: newRoutes(options), hasBatches: options.Routes.hasBatches()}
	e.claimer = claimer{Engine: e, batchLimit: largestClaim(e.Concurrency)}
	e.loop = loop{Engine: e, tickets: map[int64]*ticket{}}
	e.runner = runner{Engine: e, roomMade: wait.NewAlarm()}
	e.runner.batcher = batcher{open: map[batchKey]*batch{}, calls: map[*route]int{}}
	e.pacer = pacer{Engine: e}
	e.recorder = recorder{Engine: e, added: wait.NewAlarm()}
	e.leases = leases{Engine: e, held: map[store.Lease]*attempt{}}
	e.callbacks = callbacks{Engine: e}
	e.rescuer = service{do: e.leases.rescue, due: wait.NewAlarm()}
	e.promoter = service{do: e.claimer.promote, due: wait.NewAlarm()}
	return e
}

// Run works the queue until ctx ends. It then gives running jobs the grace period to finish,
// and releases the rest at no cost to their attempts. Handlers inherit the values of ctx.
func (e *Engine) Run(ctx context.Context, grace time.Duration) {
	e.runner.values = context.WithoutCancel(ctx)
	// Leases are renewed and outcomes recorded until the last job has ended.
	draining, stop := context.WithCancel(store.Urgent(context.WithoutCancel(ctx)))
	var parts sync.WaitGroup
	parts.Go(func() { e.leases.run(draining) })
	parts.Go(func() { e.recorder.run(draining) })
	parts.Go(func() { e.rescuer.run(ctx, e.Source) })
	parts.Go(func() { e.promoter.run(ctx, e.Source) })
	parts.Go(func() { e.prune(ctx) })
	if e.ServerURL != "" {
		parts.Go(func() { e.callbacks.run(ctx) })
	}

	e.claimer.run(store.Urgent(ctx))
	e.runner.drain(grace)
	stop()
	parts.Wait()
}

const promoteEvery = 250 * time.Millisecond

// Notice wakes whatever the monitor's snapshot has work for. It is how jobs are
// found that arrive with no NOTIFY, as behind a pooler or in an adopted table.
func (e *Engine) Notice(snapshot health.Snapshot) {
	e.loop.noteDue(snapshot.Counts.Due)
	e.claimer.noteHead(snapshot.Head)
	// Jobs that fall due before the next snapshot do not wait for it.
	for in := snapshot.NextDue; 0 < in && in < health.DueSoon; in += promoteEvery {
		time.AfterFunc(in, e.Promote)
	}
	e.rescuer.want(snapshot.HasExpiredLeases && !snapshot.ReadOnly)
	e.promoter.want(snapshot.HasDueScheduled && !snapshot.ReadOnly)
}

// Promote wakes the promoter ahead of the monitor, for the dependants of a job that has changed.
func (e *Engine) Promote() { e.promoter.want(true) }

// Handles reports whether this worker has a handler for a kind.
func (e *Engine) Handles(kind string) bool { return e.routeOf(kind) != nil }

// staleAfter is how long a failure counts with no fresh try to confirm it.
const staleAfter = 15 * time.Second

// Work reports what claims, writes and handlers have run into.
func (e *Engine) Work() (work health.Work) {
	e.claimer.report(&work)
	e.pacer.report(&work, e.runner.report(&work))
	e.recorder.report(&work)
	work.RenewFailure = e.leases.failure.Load()
	work.UpkeepFailure = cmp.Or(e.rescuer.failure.Load(), e.promoter.failure.Load())
	return work
}

// await asks holds again at each signal, and reports whether it became true before ctx ended.
func await(ctx context.Context, signal *wait.Signal, holds func() bool) bool {
	for next := signal.Next(); !holds(); next = signal.Next() {
		if !wait.For(ctx, next, untilWoken) {
			return false
		}
	}
	return true
}
