package worker

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

const (
	// reportDelay lets CanaryCheck bring the news first, if it comes to this worker.
	reportDelay   = 500 * time.Millisecond
	watchRunEvery = 5 * time.Second
	callLimit     = 5 * time.Second
)

// A reporter tells the workflow of this worker's own trouble, and notices when
// there is no workflow left to tell.
type reporter struct {
	*queueWorker
	metrics *telemetry.Queue

	mu       sync.Mutex
	lastTold queue.Verdict
	toldAt   time.Time
	ended    starter.Run // The run that was last found not running.
}

func (r *reporter) told(verdict queue.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastTold, r.toldAt = verdict, time.Now()
}

// observe keeps the metrics from calling a queue healthy that nothing works.
func (r *reporter) observe(verdict queue.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended.Running() {
		verdict.State, verdict.Cause = r.ended.Verdict.State, r.ended.Verdict.Cause
	}
	r.metrics.Observe(verdict)
}

func (r *reporter) run(ctx context.Context) {
	watchedAt, pending := time.Now(), false
	for sleep(ctx, reportDelay) {
		wasPending := pending
		if pending = r.hasNews(); pending && wasPending {
			r.report(ctx)
		}
		if time.Since(watchedAt) >= watchRunEvery {
			watchedAt = time.Now()
			r.watchRun(ctx)
		}
	}
	if verdict := r.monitor.Verdict(); !verdict.Healthy() {
		lastCall(ctx, func(ctx context.Context) error {
			return r.signal(ctx, workflows.Report{Verdict: verdict, Leaving: true})
		})
	}
}

func (r *reporter) hasNews() bool {
	verdict := r.monitor.Verdict()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended.Running() && (!verdict.SameNews(r.lastTold) || !verdict.Healthy() && time.Since(r.toldAt) >= workflows.ReportEvery-2*reportDelay)
}

// report is tried again in the next round if it fails.
func (r *reporter) report(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	verdict := r.monitor.Verdict()
	// Only the workflow remembers which table is the right one.
	if verdict.Healthy() || verdict.Moved() {
		status, err := r.controls.Status(ctx)
		if err != nil || status.Remembered.Database == "" {
			return
		}
		r.monitor.Expect(status.Remembered)
		if verdict.Healthy() != (verdict.Identity.Differs(status.Remembered) == "") {
			verdict = r.monitor.Check(ctx)
		}
	}
	if r.signal(ctx, workflows.Report{Verdict: verdict}) == nil {
		r.told(verdict)
	}
}

func (r *reporter) signal(ctx context.Context, report workflows.Report) error {
	return r.temporal.SignalWorkflow(ctx, queue.OrchestratorID(r.name), "", workflows.SignalReport, report)
}

// watchRun logs a stop. A termination is an incident too, since it is as silent as blindness.
func (r *reporter) watchRun(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	run, err := r.controls.Run(ctx)
	last := r.ended
	if err != nil || run.Running() && last.Running() || run.ID == last.ID && run.Verdict.Cause == last.Verdict.Cause {
		return
	}
	if last.Verdict.Cause == queue.Terminated {
		// The new Orchestrator would take it over too, but later.
		_ = r.temporal.SignalWorkflow(ctx, queue.IncidentID(r.name, terminationKey(last)), "", queue.SignalIncident,
			workflows.IncidentUpdate{Resolution: "The queue was started again."})
	}
	switch cause := run.Verdict.Cause; {
	case run.Running():
	case cause == queue.StopAsked:
		r.logger.Warn(run.Verdict.Summary, "state", queue.Stopped, "cause", cause, "fix", run.Verdict.Fix)
	default:
		r.logger.Error(run.Verdict.Summary, "state", queue.Stopped, "cause", cause, "fix", run.Verdict.Fix)
		if cause == queue.Terminated && r.openIncident(ctx, run) != nil {
			return
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = run
}

// openIncident opens one for the run, however many workers notice.
func (r *reporter) openIncident(ctx context.Context, run starter.Run) error {
	key := terminationKey(run)
	_, err := r.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: queue.IncidentID(r.name, key), TaskQueue: queue.ControlTaskQueue(r.name),
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}, workflows.Incident, workflows.IncidentInput{Queue: r.name, Key: key, Verdict: run.Verdict, Policy: r.channels.Policy()})
	return err
}

func terminationKey(run starter.Run) string {
	return workflows.IncidentKey(queue.Stopped, run.Verdict.Since, run.ID)
}
