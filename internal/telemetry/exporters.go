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

	"github.com/canaryq/canaryq/internal/secret"
	"github.com/canaryq/canaryq/internal/xslices"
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

// The values of OTEL_METRICS_EXPORTER and OTEL_TRACES_EXPORTER.
const (
	otlp    = "otlp"
	console = "console"
	scrape  = "prometheus"
	none    = "none"
)

// An export says where a signal is sent.
type export struct {
	names   []string // Otlp, console or both.
	chosen  bool     // The settings decide, even if on no exporter.
	grpc    bool
	headers map[string]string
}

func (t *Telemetry) readExport(s signal) (e export, err error) {
	variable := "OTEL_" + string(s) + "_EXPORTER"
	for name := range strings.SplitSeq(setting(variable), ",") {
		name = strings.TrimSpace(name)
		switch {
		case name == none:
			return export{chosen: true}, nil
		case name == scrape && s == metrics: // MetricsHandler is that exporter.
			e.chosen = true
		case name == otlp || name == console:
			e.chosen = true
			e.names = xslices.AppendUnique(e.names, name)
		case name != "":
			t.logger.Warn("a value of "+variable+" is ignored: use otlp, console or none", "value", name)
		}
	}
	variable, endpoint := otlpSetting(s, "ENDPOINT")
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Host == "" && u.Scheme != "unix") {
		t.logger.Warn(variable + " is ignored: write it as a URL, such as http://localhost:4318")
		e.names = slices.DeleteFunc(e.names, func(name string) bool { return name == otlp })
	} else if endpoint != "" && !e.chosen {
		e.names = []string{otlp}
	}
	if !slices.Contains(e.names, otlp) {
		return e, nil
	}
	variable, protocol := otlpSetting(s, "PROTOCOL")
	if !slices.Contains([]string{"", "grpc", "http/protobuf"}, protocol) && (protocol != "http/json" || s != traces) {
		t.logger.Warn(variable+" is ignored: use http/protobuf or grpc", "value", protocol, "signal", s)
	}
	e.grpc = protocol == "grpc"
	e.headers, err = t.readHeaders(s)
	return e, err
}

// readHeaders reads the setting in which vendors' keys go, since the exporters would not look for its _FILE.
func (t *Telemetry) readHeaders(s signal) (map[string]string, error) {
	list, err := secret.Variable("OTEL_EXPORTER_OTLP_" + string(s) + "_HEADERS")
	if list == "" && err == nil {
		list, err = secret.Variable("OTEL_EXPORTER_OTLP_HEADERS")
	}
	headers := map[string]string{}
	for _, pair := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		name, value, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(value))
		if err != nil || !found {
			t.logger.Warn("part of OTEL_EXPORTER_OTLP_HEADERS is ignored: write NAME=VALUE pairs, with each value percent-encoded")
			continue
		}
		headers[strings.TrimSpace(name)] = value
	}
	return headers, err
}

func (e export) metrics(ctx context.Context, name string) (sdkmetric.Exporter, error) {
	switch {
	case name == console:
		return stdoutmetric.New()
	case e.grpc:
		return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithHeaders(e.headers))
	}
	return otlpmetrichttp.New(ctx, otlpmetrichttp.WithHeaders(e.headers))
}

func (e export) spans(ctx context.Context, name string) (sdktrace.SpanExporter, error) {
	switch {
	case name == console:
		return stdouttrace.New()
	case e.grpc:
		return otlptracegrpc.New(ctx, otlptracegrpc.WithHeaders(e.headers))
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithHeaders(e.headers))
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
