// Package telemetry makes a worker's metrics and traces, as the standard OTEL_*
// settings ask. It leaves OpenTelemetry's global providers as they are.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/queue"
)

const scope = "github.com/canaryq/canaryq"

// In seconds, from a no-op job to one that meets the default timeout.
var durationBuckets = []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900}

// Telemetry is the metrics and traces of one worker.
type Telemetry struct {
	logger      *slog.Logger
	registry    *prometheus.Registry
	meters      metric.MeterProvider
	tracers     trace.TracerProvider // Nil when tracing is off.
	jobDuration metric.Float64Histogram
	deliveries  metric.Int64Counter
	shutdowns   []func(context.Context) error

	mu         sync.Mutex
	queues     map[string]*Queue
	unattended map[string]queue.Verdict
}

// New reads the OTEL_* settings. It sends nothing anywhere unless they name an
// endpoint or an exporter.
func New(ctx context.Context, logger *slog.Logger) (*Telemetry, error) {
	t := &Telemetry{logger: logger, registry: prometheus.NewRegistry(), meters: noop.NewMeterProvider(), queues: map[string]*Queue{}}
	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	if setting("OTEL_SDK_DISABLED") != "true" {
		if err := t.startProviders(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot export telemetry; check the OTEL_ settings: %w", err), t.Shutdown(ctx))
		}
	}
	t.newInstruments(t.meters.Meter(scope))
	return t, nil
}

// MetricsHandler serves the metrics in Prometheus's format.
func (t *Telemetry) MetricsHandler() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{})
}

// AlertDelivered counts one attempt to reach a channel. The worker need not serve the queue.
func (t *Telemetry) AlertDelivered(queue, channel string, ok bool) {
	result := "failed"
	if ok {
		result = "ok"
	}
	t.deliveries.Add(context.Background(), 1, label("queue", queue), label("channel", channel), label("result", result))
}

// Shutdown sends what is still buffered, until ctx ends.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	var group errgroup.Group
	for _, shutdown := range t.shutdowns {
		group.Go(func() error { return shutdown(ctx) })
	}
	return group.Wait()
}

func (t *Telemetry) startProviders(ctx context.Context) error {
	// The instance id keeps workers from overwriting each other's series over OTLP.
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "canaryq"), attribute.String("service.instance.id", uuid.NewString())),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		t.logger.WarnContext(ctx, "part of OTEL_RESOURCE_ATTRIBUTES is ignored: write it as key=value,key=value")
	}
	return errors.Join(t.startMetrics(ctx, service), t.startTraces(ctx, service))
}

func (t *Telemetry) startMetrics(ctx context.Context, service *resource.Resource) error {
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(t.registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	// The default buckets suit milliseconds, and Temporal's timers are in seconds too.
	seconds := sdkmetric.NewView(
		sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindHistogram, Unit: "s"},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: durationBuckets}})
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped), sdkmetric.WithView(seconds)}

	export, err := t.readExport(metrics)
	if err != nil {
		return err
	}
	for _, name := range export.names {
		pushed, err := export.metrics(ctx, name)
		if err != nil {
			return err
		}
		logged := loggedMetrics{pushed, &exportLog{logger: t.logger, what: "metrics"}}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(logged)))
		t.logger.InfoContext(ctx, "exporting metrics", "exporter", name)
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.meters = provider
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

func (t *Telemetry) startTraces(ctx context.Context, service *resource.Resource) error {
	export, err := t.readExport(traces)
	if len(export.names) == 0 && !export.chosen {
		t.tracers = programTracers()
	}
	if len(export.names) == 0 || err != nil {
		return err
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(service)}
	for _, name := range export.names {
		spans, err := export.spans(ctx, name)
		if err != nil {
			return err
		}
		options = append(options, sdktrace.WithBatcher(loggedSpans{spans, &exportLog{logger: t.logger, what: "traces"}}))
		t.logger.InfoContext(ctx, "exporting traces", "exporter", name)
	}
	provider := sdktrace.NewTracerProvider(options...)
	t.tracers = provider
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	return nil
}

// programTracers returns the global provider, if the embedding program set one.
// OpenTelemetry has no call for this, and its placeholder's type is internal.
func programTracers() trace.TracerProvider {
	if provider := otel.GetTracerProvider(); fmt.Sprintf("%T", provider) != "*global.tracerProvider" {
		return provider
	}
	return nil
}
