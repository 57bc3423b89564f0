package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/engine"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/starter"
)

// lastCallLimit bounds each call that a stopping worker makes to a server that may be gone.
const lastCallLimit = 2 * time.Second

// Run works the queues until ctx ends, starting their workflows unless they are
// running. It then lets running jobs finish, releases those that outlast the
// grace period, and returns nil. It returns an error only if it cannot start.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.config.Validate(); err != nil {
		return err
	}
	var temporal struct{ client.Client } // A mistake in the handlers is found before any server is asked.
	routes, err := w.queueRoutes(&temporal)
	if err != nil {
		return err
	}
	p := &process{config: w.config, name: workerName(), logger: w.logger(), shared: engine.NewShared(w.config.PayloadMemory)}
	p.routes = routes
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

	databaseErr := p.db.Ping(ctx)
	reachable := databaseErr == nil
	if reachable {
		databaseErr = p.db.CheckSchema(ctx)
	}
	if err = w.connectTemporal(ctx, p); err != nil {
		return errors.Join(databaseErr, err)
	}
	defer p.temporal.Close()
	if databaseErr != nil && (reachable || !p.mustReport(ctx)) {
		return databaseErr
	}
	temporal.Client = p.temporal

	stopServing, err := p.serveHTTP(ctx)
	if err != nil {
		return err
	}
	defer stopServing()
	return p.run(ctx)
}

// mustReport tells an outage from a wrong setting. If a queue is already
// running, a worker that gave up would silence the very incident it is for.
func (p *process) mustReport(ctx context.Context) bool {
	for _, queue := range p.config.Queues {
		if run, err := starter.New(p.temporal, queue).Run(ctx); err == nil && run.Running() {
			return true
		}
	}
	return false
}

// lastCall makes a brief call as the worker stops. Its failure changes nothing.
func lastCall(ctx context.Context, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCallLimit)
	defer cancel()
	_ = call(ctx)
}

// workerName has a random suffix, since containers reuse host names and process ids.
func workerName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d:%s", host, os.Getpid(), strings.ToLower(rand.Text()[:4]))
}
