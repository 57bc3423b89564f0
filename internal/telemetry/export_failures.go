package telemetry

import (
	"context"
	"log/slog"
	"regexp"
	"sync/atomic"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// An exportLog reports when exports begin to fail, and when they work again. The
// SDK would print every failure outside the worker's log, with the endpoint's
// whole URL, whose path is the key at some vendors.
type exportLog struct {
	logger  *slog.Logger
	what    string
	failing atomic.Bool
}

var wholeURL = regexp.MustCompile(`(https?://)(?:[^/\s]*@)?([^/?\s"]*)[^\s"]*`)

func (l *exportLog) note(ctx context.Context, err error) {
	wasFailing := l.failing.Swap(err != nil)
	switch {
	case err != nil && !wasFailing:
		l.logger.WarnContext(ctx, "cannot export "+l.what+"; check the OTEL_EXPORTER_OTLP_ settings",
			"error", wholeURL.ReplaceAllString(err.Error(), "$1$2"))
	case err == nil && wasFailing:
		l.logger.InfoContext(ctx, l.what+" are exported again")
	}
}

type loggedMetrics struct {
	sdkmetric.Exporter
	log *exportLog
}

func (e loggedMetrics) Export(ctx context.Context, data *metricdata.ResourceMetrics) error {
	e.log.note(ctx, e.Exporter.Export(ctx, data))
	return nil
}

type loggedSpans struct {
	sdktrace.SpanExporter
	log *exportLog
}

func (e loggedSpans) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.log.note(ctx, e.SpanExporter.ExportSpans(ctx, spans))
	return nil
}
