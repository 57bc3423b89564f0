package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	sdk "go.temporal.io/sdk/worker"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/monitor"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
	"github.com/canaryq/canaryq/workflows"
)

// A queueWorker is one worker's part in one queue.
type queueWorker struct {
	*process
	name     string
	logger   *slog.Logger
	controls *starter.Queue
	engine   *engine.Engine
	monitor  *monitor.Monitor
	reporter *reporter

	control, jobs sdk.Worker
	// fatal takes the error with which the SDK gives up polling, as when the namespace is deleted.
	fatal chan error
}

func (p *process) newQueue(name string) *queueWorker {
	q := &queueWorker{process: p, name: name, logger: p.logger.With("queue", name), controls: starter.New(p.temporal, name)}
	q.fatal = make(chan error, 1)
	metrics := p.telemetry.Queue(name)
	q.reporter = &reporter{queueWorker: q, metrics: metrics}
	q.engine = engine.New(engine.Options{
		Worker: p.name, Concurrency: p.config.Concurrency, MaxAttempts: p.config.MaxAttempts, Lease: p.config.Lease,
		JobTimeout: p.config.JobTimeout, Routes: p.routes, Logger: q.logger, Observer: metrics,
	})
	q.monitor = monitor.New(monitor.Options{
		DB: p.db, Queue: name, Worker: p.name, StallAfter: p.config.StallAfter,
		Engine: q.engine, Logger: q.logger, Observe: q.reporter.observe,
	})
	steps := &activities.Activities{
		Queue: name, DB: p.db, Monitor: q.monitor, Engine: q.engine, Channels: p.channels, Logger: q.logger, Told: q.reporter.told,
	}

	q.control = sdk.New(p.temporal, queue.ControlTaskQueue(name), sdk.Options{
		WorkerStopTimeout: lastCallLimit,
		OnFatalError:      q.fail,
		// After a worker's death, another takes the workflow over this soon.
		StickyScheduleToStartTimeout: time.Second,
		// Fixed pollers can all go to the sticky queue, and leave the loop waiting on the shared one for a minute.
		WorkflowTaskPollerBehavior: sdk.NewPollerBehaviorAutoscaling(sdk.PollerBehaviorAutoscalingOptions{
			InitialNumberOfPollers: 1, MaximumNumberOfPollers: 2,
		}),
		// Eager ones would all run on one worker, which may be the blind one.
		DisableEagerActivities: true,
	})
	q.control.RegisterWorkflow(workflows.Orchestrator)
	q.control.RegisterWorkflow(workflows.Incident)
	q.control.RegisterWorkflow(workflows.ScheduledJob)
	q.control.RegisterActivity(steps)
	q.control.RegisterActivity(&activities.Alerter{Channels: p.channels, Delivered: metrics.AlertDelivered})

	q.jobs = sdk.New(p.temporal, workflows.JobsTaskQueue(name), sdk.Options{
		WorkerStopTimeout:     lastCallLimit,
		OnFatalError:          q.fail,
		DisableWorkflowWorker: true,
		// One lane fills every slot, so a second is left for another worker.
		MaxConcurrentActivityExecutionSize: 1,
		MaxConcurrentActivityTaskPollers:   1,
		// A stop reaches the lane in a heartbeat's reply.
		MaxHeartbeatThrottleInterval: time.Second,
	})
	q.jobs.RegisterActivity(steps.ProcessJob)
	return q
}

// serve works the queue until ctx ends, and then winds down.
func (q *queueWorker) serve(ctx context.Context) error {
	verdict := q.monitor.Check(ctx)
	q.logAudit(ctx, verdict.Role)

	// Leases, checks and alerts go on while the last jobs finish.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	defer loops.Wait()
	defer stopBackground()
	loops.Go(func() { q.engine.Run(background) })
	loops.Go(func() { q.monitor.Run(background) })

	if err := q.control.Start(); err != nil {
		return fmt.Errorf("poll Temporal for queue %s: %w", q.name, err)
	}
	defer q.control.Stop()
	if err := q.jobs.Start(); err != nil {
		return fmt.Errorf("poll Temporal for queue %s: %w", q.name, err)
	}
	defer q.windDown()
	if err := q.controls.Start(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	q.logger.Info("worker started", "worker", q.process.name, "role", verdict.Role, "table", verdict.Table, "concurrency", q.config.Concurrency)
	if len(q.routes) == 0 && !q.monitor.Settings().Watch() {
		q.logger.Warn("no handler is configured, so this worker runs no job; set CANARYQ_HANDLER_URL or CANARYQ_HANDLER_COMMAND")
	}

	ctx, stopReporting := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer stopReporting()
	reporting.Go(func() { q.reporter.run(ctx) })
	select {
	case <-ctx.Done():
		return nil
	case err := <-q.fatal:
		return fmt.Errorf("poll Temporal for queue %s: %w", q.name, err)
	}
}

func (q *queueWorker) fail(err error) {
	select {
	case q.fatal <- err:
	default:
	}
}

func (q *queueWorker) windDown() {
	var lane sync.WaitGroup
	lane.Go(q.jobs.Stop)
	q.engine.Shutdown(q.config.ShutdownGrace)
	lane.Wait()
	q.logger.Info("worker stopped")
}

// logAudit logs what `canaryq doctor` would find.
func (q *queueWorker) logAudit(ctx context.Context, role string) {
	table, _ := q.monitor.Table()
	report, err := table.Observer().Audit(ctx, role)
	q.warnOfRefusal("cannot audit the table", err)
	for _, finding := range report.Findings {
		if finding.Severity != doctor.Note {
			q.logger.Warn("audit: "+finding.Message, "severity", finding.Severity, "fix", "see `canaryq doctor`")
		}
	}
}
