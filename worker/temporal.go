package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/starter"
)

// A busy server can leave a poll on a partition that gets no tasks, and the
// queue then stands still until that poll ends: by default, after a minute.
const pollLife = 15 * time.Second

// connectTemporal tells an outage from a wrong setting. If every queue has run
// under this address and namespace before, the worker starts without Temporal.
func (w *Worker) connectTemporal(ctx context.Context, p *process) error {
	options, err := w.temporalOptions(p)
	if err != nil {
		return err
	}
	p.temporalName = cmp.Or(options.HostPort, client.DefaultHostPort) + "/" + cmp.Or(options.Namespace, client.DefaultNamespace)
	if p.temporal, err = starter.DialOptions(ctx, options); err == nil {
		if err = p.askTemporal(ctx); err == nil {
			return nil
		}
		p.temporal.Close()
	}
	for _, name := range p.config.Queues {
		if before, _ := queues.Registered(ctx, p.db, name, p.temporalName); before.Database == "" {
			return err
		}
	}
	p.logger.Warn("starting without Temporal; jobs run, and alerts are sent directly", "error", err)
	p.temporalOutage = true
	p.temporal, err = client.NewLazyClient(options)
	return err
}

const askLimit = 10 * time.Second

// askTemporal makes a call that any key which can run the queue may make. A
// Temporal Cloud API key may not call the health check.
func (p *process) askTemporal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	if _, err := starter.New(p.temporal, p.config.Queues[0]).Run(ctx); err != nil {
		return fmt.Errorf("check the TEMPORAL_ settings: %w", err)
	}
	return nil
}

func (w *Worker) temporalOptions(p *process) (options client.Options, err error) {
	if w.Temporal != nil {
		options = *w.Temporal
	} else if options, err = starter.OptionsFromEnv(); err != nil {
		return options, err
	}
	if options.Logger == nil {
		options.Logger = warningsOnly{p.logger}
	}
	options.Identity = p.name
	options.ConnectionOptions.DialOptions = slices.Concat(
		[]grpc.DialOption{grpc.WithChainUnaryInterceptor(shortenPolls)}, options.ConnectionOptions.DialOptions)
	err = p.telemetry.Instrument(&options)
	return options, err
}

// shortenPolls sets a deadline, just before which the server answers with no task.
func shortenPolls(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	switch request.(type) {
	case *workflowservice.PollWorkflowTaskQueueRequest, *workflowservice.PollActivityTaskQueueRequest:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, pollLife)
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
