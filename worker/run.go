package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/starter"
)

// lastCallLimit bounds each of the last words to a server that may be gone.
const lastCallLimit = 2 * time.Second

// startSpacing keeps a worker with many queues under Temporal's rate limit.
const startSpacing = 100 * time.Millisecond

// A process is what all the queues of a running worker share.
type process struct {
	config    Config
	name      string
	logger    *slog.Logger
	db        *store.DB
	temporal  client.Client
	channels  *alert.Set
	telemetry *telemetry.Telemetry
	routes    engine.Routes
}

// Run works the queues until ctx ends, starting their workflows unless they are
// running. It then lets running jobs finish, releases those that outlast the
// grace period, and returns nil. It returns an error only if it cannot start, or
// if Temporal refuses it for good.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.config.Validate(); err != nil {
		return err
	}
	routes, err := w.allRoutes()
	if err != nil {
		return err
	}
	p := &process{config: w.config, name: workerName(), logger: w.logger()}
	if p.channels, err = alert.New(alert.Config(w.config.Alerts), p.logger); err != nil {
		return err
	}
	if p.db, err = store.Open(ctx, w.config.DatabaseURL); err != nil {
		return err
	}
	defer p.db.Close()
	if p.telemetry, err = telemetry.New(ctx, p.logger); err != nil {
		return err
	}
	defer lastCall(ctx, p.telemetry.Shutdown)

	databaseErr := p.checkDatabase(ctx)
	if p.temporal, err = w.dialTemporal(ctx, p); err != nil {
		return errors.Join(databaseErr, err)
	}
	defer p.temporal.Close()
	if databaseErr != nil && !p.mustReport(ctx, databaseErr) {
		return databaseErr
	}
	p.routes = w.bind(routes, p.temporal)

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
	if p.channels.LogOnly() {
		p.logger.Warn("no alert channel is configured, so an incident is only an error in this log; set CANARYQ_ALERT_WEBHOOK_URL or another")
	}
	served := make(map[string]*queueWorker, len(p.config.Queues))
	for _, name := range p.config.Queues {
		served[name] = p.newQueue(name)
	}

	ctx, stop := context.WithCancel(ctx)
	var loops sync.WaitGroup
	defer loops.Wait()
	defer stop()
	p.sayPresent(ctx)
	loops.Go(func() { p.keepHouse(ctx) })
	loops.Go(func() {
		p.db.Listen(ctx, func(name string) {
			if q := served[name]; q != nil {
				q.engine.Arrived.Notify()
			}
		})
	})

	serving, servingCtx := errgroup.WithContext(ctx)
	for _, q := range served {
		serving.Go(func() error { return q.serve(servingCtx) })
		if !sleep(servingCtx, startSpacing) {
			break
		}
	}
	return serving.Wait()
}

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
