package telemetry

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// OpenTelemetry specifies that these settings are lists, that letter case does
// not matter, and that an unknown value is ignored with a warning. Its
// autoexport package does none of that, so the exporters are chosen here.

// A signal is a kind of telemetry, as the settings' names spell it.
type signal string

const (
	metrics signal = "METRICS"
	traces  signal = "TRACES"
)

// An exporter is a value of OTEL_METRICS_EXPORTER or OTEL_TRACES_EXPORTER.
type exporter string

const (
	otlp    exporter = "otlp"
	console exporter = "console"
	scrape  exporter = "prometheus"
	none    exporter = "none"
)

// exporters names those that the settings ask for.
func (t *Telemetry) exporters(s signal) []exporter {
	variable := "OTEL_" + string(s) + "_EXPORTER"
	var names []exporter
	for word := range strings.SplitSeq(setting(variable), ",") {
		name := exporter(strings.TrimSpace(word))
		switch {
		case name == "" || slices.Contains(names, name):
		case name == none:
			return []exporter{none}
		case name == otlp || name == console || name == scrape && s == metrics:
			names = append(names, name)
		default:
			t.logger.Warn("a value of "+variable+" is ignored: use otlp, console or none", "value", name)
		}
	}
	variable, endpoint := otlpSetting(s, "ENDPOINT")
	if endpoint == "" {
		return names
	}
	if len(names) == 0 {
		names = []exporter{otlp}
	}
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" && u.Scheme != "unix" {
		t.logger.Warn(variable + " is ignored: write it as a URL, such as http://localhost:4318")
		return slices.DeleteFunc(names, func(name exporter) bool { return name == otlp })
	}
	return names
}

func (t *Telemetry) usesGRPC(s signal) bool {
	variable, protocol := otlpSetting(s, "PROTOCOL")
	if !slices.Contains([]string{"", "grpc", "http/protobuf"}, protocol) && (protocol != "http/json" || s != traces) {
		t.logger.Warn(variable+" is ignored: use http/protobuf or grpc", "value", protocol, "signal", s)
	}
	return protocol == "grpc"
}

func (t *Telemetry) metricExporter(ctx context.Context, name exporter) (sdkmetric.Exporter, error) {
	switch {
	case name == console:
		return stdoutmetric.New()
	case t.usesGRPC(metrics):
		return newOTLP(ctx, metrics, otlpmetricgrpc.New, otlpmetricgrpc.WithHeaders)
	}
	return newOTLP(ctx, metrics, otlpmetrichttp.New, otlpmetrichttp.WithHeaders)
}

func (t *Telemetry) spanExporter(ctx context.Context, name exporter) (sdktrace.SpanExporter, error) {
	switch {
	case name == console:
		return stdouttrace.New()
	case t.usesGRPC(traces):
		return newOTLP(ctx, traces, otlptracegrpc.New, otlptracegrpc.WithHeaders)
	}
	return newOTLP(ctx, traces, otlptracehttp.New, otlptracehttp.WithHeaders)
}

// otlpSetting prefers the signal's own form of a setting to the general one.
func otlpSetting(s signal, name string) (variable, value string) {
	variable = "OTEL_EXPORTER_OTLP_" + string(s) + "_" + name
	if setting(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_" + name
	}
	return variable, setting(variable)
}

func setting(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }
