// Package supervisor keeps one worker's part in a queue in step with the queue's
// workflow. It tells the workflow what the worker finds, tells the engine whether
// it may run jobs, starts a workflow that is missing, and alerts by itself while
// Temporal is away.
package supervisor

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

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
	StallAfter time.Duration
	Alerts     *alert.Set
	Logger     *slog.Logger
	Telemetry  *telemetry.Telemetry
	// Changed is called when [Supervisor.Verdict] has news.
	Changed func()
	// MayPing reports whether this queue may ping its dead-man URL, which other queues may share.
	MayPing func() bool
}

// A Supervisor is safe for concurrent use.
type Supervisor struct {
	Options
	Engine  *engine.Engine
	Monitor *monitor.Monitor
	// Pollers are started once Temporal answers.
	Pollers []*Poller

	controls *starter.Queue
	lanes    *activities.Lanes
	watched  wait.Signal // Fires after each question to Temporal.
	watchNow chan struct{}

	mu         sync.Mutex
	workflow   workflowState
	identities identities
	reports    reports
	incidents  incidents
}

// New returns a supervisor, which is its engine's [engine.Source]. Call [Supervisor.Attach] next.
func New(options Options) *Supervisor {
	s := &Supervisor{Options: options, controls: starter.New(options.Temporal, options.Queue), watchNow: make(chan struct{}, 1)}
	if options.Outage {
		s.workflow.awaySince, s.workflow.caughtUp = time.Now().UTC(), true
	}
	return s
}

// Attach gives the supervisor the engine and the monitor, which were made with it.
func (s *Supervisor) Attach(e *engine.Engine, m *monitor.Monitor) {
	s.Engine, s.Monitor = e, m
	s.lanes = activities.NewLanes(s.Worker, e.Tally, &e.Progressed)
}

// leaveLimit bounds the calls that a stopping worker makes to servers that may be gone.
const leaveLimit = 4 * time.Second

// Run supervises until ctx ends, which should be after the engine has stopped. It
// calls started once it has first tried to reach the workflow.
func (s *Supervisor) Run(ctx context.Context, started func()) {
	watched := s.watched.Next()
	fallback := &fallback{Supervisor: s}
	var loops sync.WaitGroup
	loops.Go(func() { s.watch(ctx) })
	loops.Go(func() { s.eachVerdict(ctx, s.register) })
	loops.Go(func() { s.eachVerdict(ctx, s.report) })
	loops.Go(func() { s.eachVerdict(ctx, fallback.step) })
	loops.Go(func() { s.eachVerdict(ctx, (&heartbeat{Supervisor: s}).beat) })
	select {
	case <-watched:
		started()
	case <-ctx.Done():
	}
	loops.Wait()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveLimit)
	defer cancel()
	fallback.leave(ctx)
	s.leave(ctx)
}

// eachVerdict calls do after each check and each question to Temporal, and at least once a second.
func (s *Supervisor) eachVerdict(ctx context.Context, do func(context.Context)) {
	for ctx.Err() == nil {
		checked, watched := s.Monitor.NextVerdict(), s.watched.Next()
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
func (s *Supervisor) Held() bool {
	state := s.state()
	return state.run.Memo.Pausing || state.stopUnrecorded
}

// Lanes returns the account of this worker's attempts.
func (s *Supervisor) Lanes() *activities.Lanes { return s.lanes }

// Verdict is the monitor's, unless the workflow is stopped or out of reach.
func (s *Supervisor) Verdict() queue.Verdict {
	verdict, state := s.Monitor.Verdict(), s.state()
	switch stop := s.Monitor.Settings().Stop; {
	case stop != nil && (state.away() || state.run.Verdict.Cause == queue.NeverStarted): // Temporal cannot say, or has forgotten.
		return withFacts(queue.Stop(stop.Cause, stop.Since), verdict)
	case state.away():
		return queue.Worst(verdict, withFacts(s.noTemporal(state.awaySince, verdict), verdict))
	case !state.run.Running():
		return withFacts(state.run.Verdict, verdict)
	default:
		return verdict
	}
}

func (s *Supervisor) noTemporal(since time.Time, own queue.Verdict) queue.Verdict {
	meanwhile := "Jobs and schedules go on, and alerts are sent directly."
	if own.State == queue.Paused {
		meanwhile = "The queue stays paused, and alerts are sent directly."
	}
	return queue.Verdict{
		State: queue.Unreachable, Cause: queue.NoTemporal, Since: since, InGrace: time.Since(since) < s.StallAfter,
		Summary: "The worker cannot reach Temporal, or Temporal does not run the queue's workflow. " + meanwhile +
			" The queue cannot be paused, stopped or acknowledged until it is back.",
		Fix: "Check that Temporal is up and can be reached from the worker, and that its API key or certificate has not expired. The worker's log has the error.",
	}
}

// withFacts returns a finding of the supervisor's, with the monitor's names and counts.
func withFacts(finding, facts queue.Verdict) queue.Verdict {
	facts.State, facts.Cause, facts.Since, facts.InGrace = finding.State, finding.Cause, finding.Since, finding.InGrace
	facts.Summary, facts.Fix = finding.Summary, finding.Fix
	return facts
}
