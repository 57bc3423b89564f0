package worker

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/semaphore"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/worker/internal/supervisor"
)

// These keep a worker with many queues under Temporal's rate limit: the time
// between two queues' starts, and between two questions about their workflows.
const startSpacing, watchSpacing = 30 * time.Millisecond, 30 * time.Millisecond

// A queue's first start is costly for Temporal, and hundreds at once would all time out.
const firstStartsAtOnce = 4

// A process is what all the queues of a running worker share.
type process struct {
	config    Config
	name      string
	logger    *slog.Logger
	db        *store.DB
	temporal  client.Client
	listener  *store.Listener
	telemetry *telemetry.Telemetry
	shared    *engine.Shared

	// Both are by queue.
	channels map[string]*alert.Set
	routes   map[string]engine.Routes

	temporalName   string // Its address and namespace.
	temporalOutage bool   // It could not be reached at the start.

	served         map[string]*queueWorker
	scheduler      *engine.Scheduler
	steps          *activities.Activities
	own            *supervisor.Poller
	firstStarts    *semaphore.Weighted
	verdictChanged wait.Alarm
}

func (p *process) run(ctx context.Context) error {
	p.warnOfUnheardQueues()
	for name := range p.config.PerQueue {
		if !slices.Contains(p.config.Queues, name) {
			p.logger.Info("a queue has settings, and is left to other workers: CANARYQ_QUEUE or --queue does not list it", "queue", name)
		}
	}
	p.served = map[string]*queueWorker{}
	p.verdictChanged = wait.NewAlarm()
	p.firstStarts = semaphore.NewWeighted(firstStartsAtOnce)
	p.steps = &activities.Activities{Queues: map[string]activities.Queue{}}
	p.own = &supervisor.Poller{New: p.newOwnWorker}
	defer p.own.Stop()
	p.scheduler = &engine.Scheduler{Timetable: queues.Timetable{DB: p.db}, Queues: p.config.Queues, Admits: p.admits, Logger: p.logger}
	for _, name := range p.config.Queues {
		q := p.newQueue(name)
		p.served[name] = q
		p.steps.Queues[name] = q.Steps()
	}

	// The worker counts as there until its last job has ended.
	present, leave := context.WithCancel(context.WithoutCancel(ctx))
	var shared, serving sync.WaitGroup
	defer shared.Wait()
	defer leave()
	p.sayPresent(ctx)
	shared.Go(func() { p.keepPresent(present) })
	shared.Go(func() { p.keepTotals(present) })
	shared.Go(func() { p.scheduler.Run(ctx) })
	shared.Go(func() { p.newUnattendedWatcher().Run(ctx) })
	shared.Go(func() { p.keepRetired(ctx) })
	shared.Go(func() { p.listen(ctx) })
	for _, name := range p.config.Queues {
		serving.Go(func() { p.served[name].serve(ctx) })
		if !wait.Sleep(ctx, startSpacing) {
			break
		}
	}
	serving.Wait()
	return nil
}

func (p *process) newUnattendedWatcher() *supervisor.UnattendedWatcher {
	return &supervisor.UnattendedWatcher{
		DB: p.db, Worker: p.name, Queues: p.config.Queues, StallAfter: p.config.StallAfter,
		MaxPause: func(name string) time.Duration { return p.config.ForQueue(name).MaxPause },
		Admitted: func() bool { return slices.ContainsFunc(p.config.Queues, p.admits) },
		Alerts:   p.alertsFor, Logger: p.logger, Telemetry: p.telemetry,
	}
}

// admits reports whether the last check of a queue has shown that this worker is in its database.
func (p *process) admits(name string) bool { return p.served[name].Admitted() }
