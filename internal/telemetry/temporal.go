package telemetry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.temporal.io/sdk/workflow"
)

const temporalScope = "temporal-sdk-go"

// The operations that would join a workflow's trace, which never ends.
var traceRoots = []string{
	"RunWorkflow", "StartActivity", "StartChildWorkflow", "HandleSignal", "SignalChildWorkflow", "SignalExternalWorkflow",
}

// Instrument adds the Temporal SDK's metrics to options, unless they have a
// handler already, and its spans when tracing is on.
func (t *Telemetry) Instrument(options *client.Options) error {
	if options.MetricsHandler == nil {
		options.MetricsHandler = opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
			Meter:                t.meters.Meter(temporalScope),
			UseMonotonicCounters: true,
			OnError:              func(err error) { t.logger.Warn("dropped a Temporal metric", "error", err) },
		})
	}
	if t.tracers == nil {
		return nil
	}
	tracing, err := opentelemetry.NewTracingInterceptor(opentelemetry.TracerOptions{
		Tracer:                  t.tracers.Tracer(temporalScope),
		SpanStarter:             startTemporalSpan,
		DisableQueryTracing:     true, // A status poll is no event.
		DisableBaggage:          true, // It would be written to history.
		AllowInvalidParentSpans: true, // A caller's odd header must not fail the loop.
	})
	if err != nil {
		return fmt.Errorf("trace Temporal: %w", err)
	}
	options.Interceptors = append(slices.Clip(options.Interceptors), tracing)
	return nil
}

func startTemporalSpan(ctx context.Context, tracer trace.Tracer, name string, options ...trace.SpanStartOption) trace.Span {
	operation, _, _ := strings.Cut(name, ":")
	if link := trace.LinkFromContext(ctx); link.SpanContext.IsValid() && slices.Contains(traceRoots, operation) {
		options = append(options, trace.WithNewRoot(), trace.WithLinks(link))
	}
	_, span := tracer.Start(ctx, name, options...)
	if operation == "RunWorkflow" {
		return &runSpan{Span: span}
	}
	return span
}

// A runSpan keeps the interceptor from reporting continue-as-new as a failure.
type runSpan struct {
	trace.Span
	rolledOver bool
}

func (s *runSpan) RecordError(err error, options ...trace.EventOption) {
	s.rolledOver = workflow.IsContinueAsNewError(err)
	if !s.rolledOver {
		s.Span.RecordError(err, options...)
	}
}

func (s *runSpan) SetStatus(code codes.Code, description string) {
	if !s.rolledOver {
		s.Span.SetStatus(code, description)
	}
}
