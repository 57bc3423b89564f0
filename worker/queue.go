package worker

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/health/monitor"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/worker/internal/supervisor"
)

// A queueWorker is one worker's part in one queue: an engine that runs its jobs,
// a monitor that checks it, and a supervisor that ties both to its workflow.
type queueWorker struct {
	*supervisor.Supervisor
	process *process
	config  Config // As it holds in this queue.
}

func (p *process) newQueue(name string) *queueWorker {
	logger := p.logger.With("queue", name)
	c := p.config.ForQueue(name)
	q := &queueWorker{process: p, config: c}
	s := supervisor.New(supervisor.Options{
		Queue: name, Worker: p.name, DB: p.db, Temporal: p.temporal, TemporalName: p.temporalName, Outage: p.temporalOutage,
		WatchEvery: max(2*time.Second, time.Duration(len(p.config.Queues))*watchSpacing), FirstStarts: p.firstStarts,
		Alerts: p.channels[name], Logger: logger, Telemetry: p.telemetry, Changed: p.verdictChanged.Ring, MayPing: q.mayPing,
	})
	s.Engine = engine.New(engine.Options{
		Source: s, Shared: p.shared, Keep: store.Retention{Done: c.KeepDone, Dead: c.KeepDead},
		Worker: p.name, Concurrency: c.Concurrency, MaxAttempts: c.MaxAttempts, Lease: c.Lease, JobTimeout: c.JobTimeout,
		Dispatch: engine.Dispatch(c.Dispatch), LoopAnswers: s.LoopAnswers,
		Routes: p.routes[name], ServerURL: strings.TrimRight(c.APIURL, "/"), Logger: logger, Observer: p.telemetry.Queue(name),
	})
	s.Monitor = monitor.New(monitor.Options{
		DB: p.db, Queue: name, Worker: p.name, Engine: s.Engine, Schedules: p.scheduler, Listener: p.listener, Logger: logger,
		Thresholds: health.Thresholds{
			StallAfter: c.StallAfter, FailingAfter: p.config.PerQueue[name].failingAfter(),
			MaxWait: c.MaxWait, MaxPause: c.MaxPause, ExpectJobEvery: c.ExpectJobEvery,
		},
		Expected: s.Expected, TemporalAwaySince: s.TemporalAwaySince, OpenIncident: s.OpenIncident,
	})
	q.Supervisor = s
	s.Control = &supervisor.Poller{New: q.newControlWorker}
	s.Own = p.own
	return q
}

// serve works the queue until ctx ends, and then lets its running jobs finish.
func (q *queueWorker) serve(ctx context.Context) {
	q.Load(ctx)
	verdict := q.Monitor.Check(ctx)
	q.logAudit(ctx, verdict.Role)

	// Checks and alerts go on while the last jobs finish.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	loops.Go(func() { q.Monitor.Run(background) })
	loops.Go(func() {
		q.Run(background, func() {
			if len(q.Engine.Routes) == 0 && !q.Monitor.Settings().Watch() {
				q.Logger.Warn("no handler is configured, so this worker runs no job; set CANARYQ_HANDLER_URL or CANARYQ_HANDLER_COMMAND")
			}
			for kind := range q.process.config.PerQueue[q.Queue].Kinds {
				if !q.Engine.Handles(kind) {
					q.Logger.Warn("a kind has settings and no handler, so this worker runs none of its jobs", "kind", kind)
				}
			}
			q.Logger.Info("worker started", "worker", q.Worker, "role", verdict.Role, "table", verdict.Table,
				"concurrency", q.config.Concurrency)
		})
	})
	q.Engine.Run(ctx, q.config.ShutdownGrace)
	stopBackground()
	loops.Wait()
	q.Logger.Info("worker stopped")
}

// logAudit logs what `canaryq doctor` would find.
func (q *queueWorker) logAudit(ctx context.Context, role string) {
	table, _ := q.Monitor.Table()
	report, err := table.Observer().Audit(ctx, role)
	store.WarnOfRefusal(q.Logger, "cannot audit the table", err)
	for _, finding := range report.Findings {
		if finding.Severity != doctor.Note {
			q.Logger.Warn("audit: "+finding.Message, "severity", finding.Severity, "fix", "see `canaryq doctor`")
		}
	}
}
