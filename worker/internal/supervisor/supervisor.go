// Package supervisor ties one worker's part in a queue to the queue's workflow and to the
// record of its incidents. It tells both what the worker finds, tells the engine whether
// it may run jobs, and starts a workflow that is missing.
package supervisor

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/semaphore"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// Options configure a [Supervisor].
type Options struct {
	Queue  string
	Worker string
	DB     *store.DB
	// Temporal may be unreachable at any time. TemporalName is its address and namespace.
	Temporal     client.Client
	TemporalName string
	// Outage is set if Temporal could not be reached when the worker started.
	Outage bool
	// WatchEvery is how often Temporal is asked about the workflow.
	WatchEvery time.Duration
	// FirstStarts limits how many of the worker's queues start a new workflow at once.
	FirstStarts *semaphore.Weighted
	Alerts      *alert.Set
	Logger      *slog.Logger
	Telemetry   *telemetry.Telemetry
	// Changed is called when [Supervisor.Verdict] has news.
	Changed func()
	// MayPing reports whether this queue may ping its dead-man URL, which other queues may share.
	MayPing func() bool
}

// A Supervisor is safe for concurrent use.
type Supervisor struct {
	Options
	// These are set after [New], as they are made with the supervisor.
	Engine  *engine.Engine
	Monitor *monitor.Monitor
	// Control polls for the queue, and Own for the whole worker. Both start once Temporal answers.
	Control, Own *Poller

	keeper   *alert.Keeper
	controls *starter.Queue
	watched  wait.Signal // Fires after each question to Temporal, and when an incident has news.
	watchNow wait.Alarm
	leaving  atomic.Bool

	mu         sync.Mutex
	workflow   workflowState
	identities identities
	reported   reported
}

// New returns a supervisor, which is its engine's [engine.Source].
func New(options Options) *Supervisor {
	s := &Supervisor{Options: options, controls: starter.New(options.Temporal, options.Queue), watchNow: wait.NewAlarm()}
	s.keeper = newKeeper(alert.Subject{Queue: s.Queue}, s.OwnDatabase, s.Alerts, s.Logger, s.Telemetry)
	s.keeper.Verdict = s.Verdict
	s.keeper.HasWorkflow = s.loopAlerts
	if options.Outage {
		s.workflow = workflowState{awaySince: time.Now().UTC(), caughtUp: true}
	}
	return s
}

// Steps returns what the activities need of the queue.
func (s *Supervisor) Steps() activities.Queue {
	return activities.Queue{Engine: s.Engine, Keeper: s.keeper, Check: s.check, OwnDatabase: s.OwnDatabase}
}

// Run supervises until ctx ends, which should be after the engine has stopped. It
// calls started once it has first tried to reach the workflow.
func (s *Supervisor) Run(ctx context.Context, started func()) {
	watched := s.watched.Next()
	var loops sync.WaitGroup
	loops.Go(func() { s.watch(ctx) })
	if !s.Outage { // The workflow may know that this is the wrong database.
		wait.For(ctx, watched, 2*callLimit)
	}
	loops.Go(func() { s.eachVerdict(ctx, s.register) })
	if known, _ := s.keeper.Update(ctx, alert.Record{}, func(*alert.Record) {}); known.Open() != nil {
		s.Monitor.Check(ctx) // The first check did not know what is yet to be proved.
	}
	loops.Go(func() { s.eachVerdict(ctx, (&observer{Supervisor: s}).observe) })
	loops.Go(func() { s.eachVerdict(ctx, s.report) })
	loops.Go(func() { s.eachVerdict(ctx, (&heartbeat{Supervisor: s}).beat) })
	loops.Go(func() { s.keeper.Run(ctx) })
	started()
	loops.Wait()
	s.leave(context.WithoutCancel(ctx))
}

// eachVerdict calls do after each check and each question to Temporal, and at least once a second.
func (s *Supervisor) eachVerdict(ctx context.Context, do func(context.Context)) {
	for ctx.Err() == nil {
		checked := s.Monitor.NextVerdict()
		watched := s.watched.Next()
		do(ctx)
		select {
		case <-checked:
		case <-watched:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// Table returns the queue's table, and whether it is known to be the right one.
func (s *Supervisor) Table() (store.Table, bool) {
	table, admitted := s.Monitor.Table()
	return table, admitted && s.state().caughtUp
}

// Held reports a pause or stop that PostgreSQL does not enforce yet.
func (s *Supervisor) Held() bool { return s.state().held() }

// LoopAnswers reports whether the queue's workflow is running, and within reach.
func (s *Supervisor) LoopAnswers() bool {
	state := s.state()
	return !state.away() && state.run.Running()
}

// loopAlerts reports whether the loop has taken up an incident, or would at once.
func (s *Supervisor) loopAlerts() bool {
	state := s.state()
	return s.LoopAnswers() && (state.run.Memo.Incident != "" || state.waited < stalledAfter)
}

// TemporalAwaySince is zero while Temporal answers.
func (s *Supervisor) TemporalAwaySince() time.Time { return s.state().awaySince }

// Verdict is the monitor's, unless the queue is stopped.
func (s *Supervisor) Verdict() queue.Verdict {
	verdict := s.Monitor.Verdict()
	state := s.state()
	var stopped queue.Verdict
	stop := s.Monitor.Settings().Stop
	switch {
	case stop != nil && (stop.RunID == "" || stop.RunID == state.run.ID || state.away() || state.run.ID == "" && !state.run.Running()):
		stopped = queue.Stop(stop.Cause, stop.Since)
	case !state.away() && !state.run.Running() && state.run.ID != "":
		stopped = state.run.Verdict
	default:
		return verdict
	}
	verdict.State, verdict.Cause = stopped.State, stopped.Cause
	verdict.Summary, verdict.Fix = stopped.Summary, stopped.Fix
	verdict.Since = stopped.Since
	verdict.InGrace = false
	return verdict.Addressed(s.Queue)
}
