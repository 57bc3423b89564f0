package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/activities"
	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/supervisor"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/starter"
)

// lastCallLimit bounds each of the last words to a server that may be gone.
const lastCallLimit = 2 * time.Second

// These keep a worker with many queues under Temporal's rate limit: the time
// between two queues' starts, and between two questions about their workflows.
const startSpacing, watchSpacing = 30 * time.Millisecond, 30 * time.Millisecond

// A queue's first start is dear for Temporal, and hundreds at once would all time out.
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

	channels      *alert.Set // For what concerns none of its queues.
	queueChannels map[string]*alert.Set
	routes        map[string]engine.Routes // By queue.

	namespace      string
	temporalName   string // Its address and namespace.
	temporalOutage bool   // It could not be reached at the start.

	served         map[string]*queueWorker
	scheduler      *engine.Scheduler
	steps          *activities.Activities
	own            *supervisor.Poller
	verdictChanged chan struct{}
}

// Run works the queues until ctx ends, starting their workflows unless they are
// running. It then lets running jobs finish, releases those that outlast the
// grace period, and returns nil. It returns an error only if it cannot start.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.config.Validate(); err != nil {
		return err
	}
	plans, err := w.planRoutes()
	if err != nil {
		return err
	}
	p := &process{config: w.config, name: workerName(), logger: w.logger(), shared: engine.NewShared(w.config.PayloadMemory)}
	if err = p.openChannels(); err != nil {
		return err
	}
	if p.db, err = store.Open(ctx, w.config.DatabaseURL); err != nil {
		return err
	}
	defer p.db.Close()
	p.db.Economize()
	if p.listener, err = p.db.Listener(w.config.DirectDatabaseURL); err != nil {
		return err
	}
	if p.telemetry, err = telemetry.New(ctx, p.logger); err != nil {
		return err
	}
	defer lastCall(ctx, p.telemetry.Shutdown)

	databaseErr := p.checkDatabase(ctx)
	if err = w.connectTemporal(ctx, p); err != nil {
		return errors.Join(databaseErr, err)
	}
	defer p.temporal.Close()
	if databaseErr != nil && !p.mustReport(ctx, databaseErr) {
		return databaseErr
	}
	p.routes = map[string]engine.Routes{}
	for name, plan := range plans {
		p.routes[name] = w.bind(plan, p.temporal)
	}

	stopServing, err := p.serveHTTP(ctx)
	if err != nil {
		return err
	}
	defer stopServing()
	return p.run(ctx)
}

// A connectError is a database that cannot be reached or logged in to.
type connectError struct{ error }

func (p *process) checkDatabase(ctx context.Context) error {
	if err := p.db.Ping(ctx); err != nil {
		return connectError{err}
	}
	return p.db.CheckSchema(ctx)
}

// mustReport tells an outage from a wrong setting. If a queue is already
// running, a worker that gave up would silence the very incident it is for.
func (p *process) mustReport(ctx context.Context, databaseErr error) bool {
	if _, outage := errors.AsType[connectError](databaseErr); !outage {
		return false
	}
	for _, queue := range p.config.Queues {
		if run, err := starter.New(p.temporal, queue).Run(ctx); err == nil && run.Running() {
			return true
		}
	}
	return false
}

func (p *process) run(ctx context.Context) error {
	p.warnOfUnheardQueues()
	for name := range p.config.PerQueue {
		if !slices.Contains(p.config.Queues, name) {
			p.logger.Info("a queue has settings, and is left to other workers: CANARYQ_QUEUE or --queue does not list it", "queue", name)
		}
	}
	p.served, p.verdictChanged = map[string]*queueWorker{}, make(chan struct{}, 1)
	p.steps = &activities.Activities{Policies: map[string]alert.Policy{}, Queues: map[string]activities.Queue{}}
	p.own = &supervisor.Poller{New: p.newOwnWorker}
	defer p.own.Stop()
	p.scheduler = &engine.Scheduler{Timetable: queues.Timetable{DB: p.db}, Queues: p.config.Queues, Admits: p.admits, Logger: p.logger}
	for _, name := range p.config.Queues {
		q := p.newQueue(name)
		p.served[name], p.steps.Queues[name], p.steps.Policies[name] = q, q, q.Alerts.Policy()
	}

	// The worker counts as there until its last job has ended.
	present, leave := context.WithCancel(context.WithoutCancel(ctx))
	var shared, serving sync.WaitGroup
	defer shared.Wait()
	defer leave()
	p.sayPresent(ctx)
	shared.Go(func() { p.keepPresent(present) })
	shared.Go(func() { p.keepTotals(present) })
	shared.Go(func() { p.runSchedules(ctx) })
	shared.Go(func() { p.newLookout().Run(ctx) })
	shared.Go(func() { p.listen(ctx) })
	for i, name := range p.config.Queues {
		if i >= firstStartsAtOnce {
			p.served[p.config.Queues[i-firstStartsAtOnce]].AwaitKnown(ctx)
		}
		serving.Go(func() { p.served[name].serve(ctx) })
		if !wait.Sleep(ctx, startSpacing) {
			break
		}
	}
	serving.Wait()
	return nil
}

func (p *process) newLookout() *supervisor.Lookout {
	return &supervisor.Lookout{
		DB: p.db, Worker: p.name, Queues: p.config.Queues, StallAfter: p.config.StallAfter,
		MaxPause: func(name string) time.Duration { return p.config.ForQueue(name).MaxPause },
		Admitted: func() bool { return slices.ContainsFunc(p.config.Queues, p.admits) },
		Alerts:   p.alertsFor, Logger: p.logger, Telemetry: p.telemetry,
	}
}

// alertsFor returns a queue's own channels. Another's queue gets the worker's, or else the first that it has.
func (p *process) alertsFor(name string) *alert.Set {
	if channels := p.queueChannels[name]; channels != nil {
		return channels
	}
	channels := p.channels
	for _, own := range p.config.Queues {
		if channels.LogOnly() {
			channels = p.queueChannels[own]
		}
	}
	return channels
}

// admits reports whether the last check of a queue has shown that this worker is in its database.
func (p *process) admits(name string) bool { return p.served[name].Admitted() }

// lastCall runs a last call whose failure changes nothing.
func lastCall(ctx context.Context, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCallLimit)
	defer cancel()
	_ = call(ctx)
}

// workerName ends at random, since containers reuse host names and process ids.
func workerName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d:%s", host, os.Getpid(), strings.ToLower(rand.Text()[:4]))
}
