package telemetry_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/testenv"
)

func step(context.Context) error { return nil }

// loop takes two steps in each run, and rolls over until no runs are left.
func loop(ctx workflow.Context, runs int) error {
	if err := workflow.SetQueryHandler(ctx, "status", func() (int, error) { return runs, nil }); err != nil {
		return err
	}
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	for range 2 {
		if err := workflow.ExecuteActivity(ctx, step).Get(ctx, nil); err != nil {
			return err
		}
	}
	if runs > 1 {
		return workflow.NewContinueAsNewError(ctx, loop, runs-1)
	}
	return nil
}

// runLoop runs a workflow to its end, and returns the worker, which still polls.
func runLoop(t *testing.T, tel *telemetry.Telemetry, server *testenv.TemporalServer) worker.Worker {
	t.Helper()
	options := client.Options{HostPort: server.Address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))}
	require.NoError(t, tel.Instrument(&options))
	c, err := client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	queue := testenv.Name(t)
	w := worker.New(c, queue, worker.Options{})
	w.RegisterWorkflow(loop)
	w.RegisterActivity(step)
	require.NoError(t, w.Start())

	run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: queue}, loop, 2)
	require.NoError(t, err)
	require.NoError(t, run.Get(t.Context(), nil))
	_, err = c.QueryWorkflow(t.Context(), run.GetID(), "", "status")
	require.NoError(t, err)
	return w
}

func TestNoTraceOutlivesOneStepOfAWorkflow(t *testing.T) {
	spans := recordSpans(t)
	runLoop(t, start(t), testenv.Temporal(t)).Stop()

	traces := map[trace.TraceID][]string{}
	for _, span := range spans.Ended() {
		assert.NotContains(t, span.Name(), "Query")
		assert.Zero(t, span.Status(), "rolling over is no failure")
		id := span.SpanContext().TraceID()
		traces[id] = append(traces[id], span.Name())
	}
	var steps int
	for _, names := range traces {
		if slices.Contains(names, "RunActivity:step") {
			assert.ElementsMatch(t, []string{"StartActivity:step", "RunActivity:step"}, names)
			steps++
		} else {
			assert.Len(t, names, 1)
		}
	}
	assert.Equal(t, 4, steps)
}

func TestTemporalIsNotTracedByDefault(t *testing.T) {
	t.Parallel()
	var options client.Options
	require.NoError(t, start(t).Instrument(&options))
	assert.Empty(t, options.Interceptors)
}
