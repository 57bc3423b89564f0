package e2e

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

// startWorker runs `canaryq worker`.
func (s *site) startWorker(settings ...string) *testenv.Process {
	s.t.Helper()
	process := testenv.Start(s.t, s.with(settings...), "worker")
	s.awaitOutput(process, "worker started")
	return process
}

// config is for a worker in this process.
func (s *site) config() worker.Config {
	settings := worker.DefaultConfig()
	settings.DatabaseURL, settings.Queues, settings.HTTPAddress = s.env["CANARYQ_DATABASE_URL"], []string{s.queue}, "off"
	settings.Alerts.WebhookURL = s.env["CANARYQ_ALERT_WEBHOOK_URL"]
	return settings
}

// impatient is the configuration with which trouble is alerted within seconds.
func (s *site) impatient() worker.Config {
	settings := s.config()
	settings.StallAfter = scenarioGrace
	return settings
}

// embed runs a worker in this process, with one handler for every kind.
func (s *site) embed(settings worker.Config, handler jobs.Handler) (stop func()) {
	w := worker.New(settings)
	w.Handle(worker.AnyKind, func(ctx context.Context, job jobs.Job) error {
		s.ran(job)
		if handler == nil {
			return nil
		}
		return handler(ctx, job)
	})
	return s.run(w)
}

// embedThrough runs a worker whose calls to Temporal pass through tamper.
func (s *site) embedThrough(settings worker.Config, tamper grpc.UnaryClientInterceptor) (stop func()) {
	w := worker.New(settings)
	w.Handle(worker.AnyKind, func(_ context.Context, job jobs.Job) error { s.ran(job); return nil })
	return s.run(through(w, tamper))
}

func through(w *worker.Worker, tamper grpc.UnaryClientInterceptor) *worker.Worker {
	w.Temporal = &client.Options{ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(tamper)}}}
	return w
}

func (s *site) run(w *worker.Worker) (stop func()) {
	w.Temporal = cmp.Or(w.Temporal, &client.Options{})
	w.Temporal.HostPort, w.Temporal.Namespace = s.temporal.Address, client.DefaultNamespace
	w.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(s.t.Output(), testenv.Recording(s.t, "a worker's log")), nil))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s.t, w.Run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}

// hang returns a handler that does not answer until it is released.
func hang(t *testing.T) (handler jobs.Handler, release func()) {
	t.Helper()
	released := make(chan struct{})
	return func(context.Context, jobs.Job) error {
		select {
		case <-released:
		case <-t.Context().Done():
		}
		return nil
	}, sync.OnceFunc(func() { close(released) })
}

func taking(d time.Duration) jobs.Handler {
	return func(context.Context, jobs.Job) error { time.Sleep(d); return nil }
}

// runWorkflow runs an application's own Temporal worker, with one type of workflow, until it is stopped or the test ends.
func runWorkflow[R any](s *site, taskQueue, name string, run func(workflow.Context, jobs.Job) (R, error)) (stop func()) {
	s.t.Helper()
	app := sdk.New(s.temporal.Client, taskQueue, sdk.Options{})
	app.RegisterWorkflowWithOptions(run, workflow.RegisterOptions{Name: name})
	require.NoError(s.t, app.Start())
	stop = sync.OnceFunc(app.Stop)
	s.t.Cleanup(stop)
	return stop
}
