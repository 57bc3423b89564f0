package worker

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"

	"github.com/canaryq/canaryq/starter"
)

// A busy server can leave a poll on a partition that gets no tasks, and the
// queue then stands still until that poll ends: by default, after a minute.
const pollLife = 15 * time.Second

func (w *Worker) dialTemporal(ctx context.Context, p *process) (_ client.Client, err error) {
	var options client.Options
	if w.Temporal != nil {
		options = *w.Temporal
	} else if options, err = starter.OptionsFromEnv(); err != nil {
		return nil, err
	}
	if options.Logger == nil {
		options.Logger = log.NewStructuredLogger(quietBelowWarnings(p.logger))
	}
	options.Identity = p.name
	options.ConnectionOptions.DialOptions = slices.Concat(
		[]grpc.DialOption{grpc.WithChainUnaryInterceptor(shortenPolls)}, options.ConnectionOptions.DialOptions)
	if err := p.telemetry.Instrument(&options); err != nil {
		return nil, err
	}
	return starter.DialOptions(ctx, options)
}

// shortenPolls sets a deadline, just before which the server answers with no task.
func shortenPolls(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	switch request.(type) {
	case *workflowservice.PollWorkflowTaskQueueRequest, *workflowservice.PollActivityTaskQueueRequest:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, pollLife)
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
