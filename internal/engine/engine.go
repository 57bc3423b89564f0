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
//
// Each part has its own mutex. Only the runner calls other parts while it holds its own.
type Engine struct {
	Options
	// Arrived fires when jobs may have been added to the queue.
	Arrived wait.Signal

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
	e := &Engine{Options: options}
	if e.Shared == nil {
		e.Shared = NewShared(DefaultPayloadMemory)
	}
	o, arrived := &e.Options, &e.Arrived
	e.claimer = claimer{
		Options: o, arrived: arrived, recorded: &e.recorder.recorded, loop: &e.loop, runner: &e.runner, pacer: &e.pacer, leases: &e.leases,
		batchLimit: largestClaim(o.Concurrency),
	}
	e.loop = loop{Options: o, arrived: arrived, runner: &e.runner, tickets: map[int64]*ticket{}}
	e.runner = runner{
		Options: o, loop: &e.loop, pacer: &e.pacer, recorder: &e.recorder, leases: &e.leases, callbacks: &e.callbacks, roomMade: newAlarm(),
	}
	e.pacer = pacer{Options: o, arrived: arrived, gates: newGates(o.Routes), caps: newCaps(o.Routes, o.Concurrency), hangs: hangs{}}
	e.recorder = recorder{Options: o, runner: &e.runner, leases: &e.leases, promoter: &e.promoter, added: newAlarm()}
	e.leases = leases{Options: o, runner: &e.runner, recorder: &e.recorder, callbacks: &e.callbacks, held: map[store.Lease]*attempt{}}
	e.callbacks = callbacks{Options: o, arrived: arrived, runner: &e.runner}
	e.rescuer = service{do: e.leases.rescue, due: newAlarm()}
	e.promoter = service{do: e.claimer.promote, due: newAlarm()}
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
	parts.Go(func() { prune(ctx, &e.Options) })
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
func (e *Engine) Handles(kind string) bool { return e.Routes.lookup(kind).Handler != nil }

// staleAfter is how long a failure counts with no fresh try to confirm it.
const staleAfter = 15 * time.Second

// Work reports what claims, writes and handlers have run into.
func (e *Engine) Work() (work health.Work) {
	e.claimer.report(&work)
	runningRoutes := e.runner.report(&work, e.callbacks.awaited())
	e.pacer.report(&work, runningRoutes)
	e.recorder.report(&work)
	work.RenewFailure = e.leases.failure.Load()
	work.UpkeepFailure = cmp.Or(e.rescuer.failure.Load(), e.promoter.failure.Load())
	return work
}

// An alarm wakes one goroutine, at once or when it next waits.
type alarm chan struct{}

func newAlarm() alarm { return make(alarm, 1) }

func (a alarm) ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}
