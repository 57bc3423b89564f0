package telemetry_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/canaryq/canaryq/internal/telemetry"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

const (
	enqueuerTrace = "0af7651916cd43dd8448eb211c80319c"
	traceParent   = "00-" + enqueuerTrace + "-b7ad6b7169203331-01"
)

var job = jobs.Job{ID: "7", Queue: "mail", Kind: "welcome", Attempt: 2, Payload: []byte(`"private"`)}

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name) // Send nothing to the developer's collector.
		}
	}
	testenv.Main(m)
}

func start(t testing.TB) *telemetry.Telemetry {
	t.Helper()
	tel, err := telemetry.New(t.Context(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { _ = tel.Shutdown(context.Background()) }) // Some tests have already.
	return tel
}

func scrape(t *testing.T, tel *telemetry.Telemetry) string {
	t.Helper()
	response := httptest.NewRecorder()
	tel.MetricsHandler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}

// recordSpans acts as an embedding program with its own tracer provider. A
// test that calls it must not be parallel.
func recordSpans(t *testing.T) *tracetest.SpanRecorder {
	before, spans := otel.GetTracerProvider(), tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	t.Cleanup(func() { otel.SetTracerProvider(before) })
	return spans
}

// collector receives OTLP over HTTP, and returns what was last sent to a path.
func collector(t *testing.T) (url string, received func(path string) []byte) {
	var bodies sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies.Store(r.URL.Path, body)
	}))
	t.Cleanup(server.Close)
	return server.URL, func(path string) []byte {
		body, _ := bodies.LoadOrStore(path, []byte(nil))
		return body.([]byte)
	}
}

func TestGaugesFollowTheVerdict(t *testing.T) {
	t.Parallel()
	tel := start(t)
	q, at := tel.Queue("mail"), time.Unix(1000, 0)
	assert.Contains(t, scrape(t, tel), `canaryq_last_proof_timestamp_seconds{queue="mail"} 0`+"\n")

	q.Observe(queue.Verdict{State: queue.Idle, CheckedAt: at})
	q.Observe(queue.Verdict{
		State: queue.Blind, CheckedAt: at.Add(time.Minute), OldestDue: at.Add(15 * time.Second),
		Counts: queue.Counts{Due: 5, Running: 2, Hidden: 3},
	})
	assert.Subset(t, strings.Split(scrape(t, tel), "\n"), []string{
		`canaryq_state{queue="mail",state="blind"} 1`,
		`canaryq_state{queue="mail",state="idle"} 0`,
		`canaryq_last_proof_timestamp_seconds{queue="mail"} 1000`,
		`canaryq_jobs_due{queue="mail"} 5`,
		`canaryq_jobs_running{queue="mail"} 2`,
		`canaryq_jobs_hidden{queue="mail"} 3`,
		`canaryq_oldest_due_age_seconds{queue="mail"} 45`,
	})

	q.Observe(queue.Verdict{State: queue.Unreachable})
	assert.NotContains(t, scrape(t, tel), "canaryq_jobs_due", "an unknown count is not zero")
}

func TestKindsAreBounded(t *testing.T) {
	t.Parallel()
	tel := start(t)
	q := tel.Queue("mail")
	q.JobEnded("\xff\"\n"+strings.Repeat("x", 5000), "done", time.Millisecond)
	for i := range 149 {
		q.JobEnded(fmt.Sprint("kind", i), "done", time.Millisecond)
	}
	q.JobEnded("kind0", "dead", time.Second)

	metrics := scrape(t, tel)
	assert.Equal(t, 102, strings.Count(metrics, "canaryq_job_duration_seconds_count{"))
	assert.Contains(t, metrics, `_count{kind="other",outcome="done",queue="mail"} 50`+"\n")
	assert.Contains(t, metrics, `_sum{kind="kind0",outcome="dead",queue="mail"} 1`+"\n")
	assert.NotContains(t, metrics, strings.Repeat("x", 200))
}

func TestAnUntracedJobAllocatesNothing(t *testing.T) {
	q := start(t).Queue("mail")
	assert.Zero(t, testing.AllocsPerRun(1000, func() { runJob(t.Context(), q) }))
}

func BenchmarkUntracedJob(b *testing.B) {
	q := start(b).Queue("mail")
	for b.Loop() {
		runJob(b.Context(), q)
	}
}

func runJob(ctx context.Context, q *telemetry.Queue) {
	_, span := q.StartJob(ctx, job, traceParent)
	span.End()
	q.JobEnded(job.Kind, "done", time.Millisecond)
}

func TestAnEndpointReceivesSpansAndMetrics(t *testing.T) {
	url, received := collector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
	t.Setenv("OTEL_SERVICE_NAME", "mailer")
	tracers, meters := otel.GetTracerProvider(), otel.GetMeterProvider()
	tel := start(t)
	runJob(t.Context(), tel.Queue("mail"))
	require.NoError(t, tel.Shutdown(t.Context()))

	var traces tracepb.TracesData
	require.NoError(t, proto.Unmarshal(received("/v1/traces"), &traces))
	require.Len(t, traces.ResourceSpans, 1)
	assert.Contains(t, traces.ResourceSpans[0].Resource.String(), "mailer")
	span := traces.ResourceSpans[0].ScopeSpans[0].Spans[0]
	assert.Equal(t, "process mail", span.Name)
	assert.Equal(t, enqueuerTrace, fmt.Sprintf("%x", span.Links[0].TraceId))
	assert.NotContains(t, span.String(), "private")

	var metrics metricspb.MetricsData
	require.NoError(t, proto.Unmarshal(received("/v1/metrics"), &metrics))
	assert.Contains(t, metrics.String(), "canaryq.job.duration")
	assert.Contains(t, metrics.String(), "canaryq.state")

	assert.Same(t, tracers, otel.GetTracerProvider())
	assert.Same(t, meters, otel.GetMeterProvider())
}

func TestSettingsChooseWhatIsSent(t *testing.T) {
	for _, c := range []struct {
		name, value             string
		traces, metrics, scrape bool
	}{
		{"OTEL_SDK_DISABLED", " TRUE", false, false, false},
		{"OTEL_TRACES_EXPORTER", "none", false, true, true},
		{"OTEL_METRICS_EXPORTER", "none", true, false, true},
		{"OTEL_METRICS_EXPORTER", "prometheus", true, false, true},
		{"OTEL_TRACES_EXPORTER", " OTLP", true, true, true},
		{"OTEL_METRICS_EXPORTER", "prometheus, otlp", true, true, true},
		{"OTEL_TRACES_EXPORTER", "zipkin,otlp", true, true, true},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/Protobuf", true, true, true},
		{"OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "http/json", true, true, true},
		{"OTEL_TRACES_SAMPLER", "always_off", false, true, true},
	} {
		t.Run(c.name+"="+c.value, func(t *testing.T) {
			url, received := collector(t)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
			t.Setenv(c.name, c.value)
			programSpans := recordSpans(t)
			tel := start(t)
			runJob(t.Context(), tel.Queue("mail"))

			assert.Equal(t, c.scrape, strings.Contains(scrape(t, tel), "canaryq_state"))
			require.NoError(t, tel.Shutdown(t.Context()))
			assert.Equal(t, c.traces, received("/v1/traces") != nil)
			assert.Equal(t, c.metrics, received("/v1/metrics") != nil)
			assert.Empty(t, programSpans.Ended())
		})
	}
}

// OpenTelemetry's specification asks for this, and jobs should not stop for their telemetry.
func TestABadSettingIsNamedAndIgnored(t *testing.T) {
	for _, name := range []string{"OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER", "OTEL_RESOURCE_ATTRIBUTES", "OTEL_EXPORTER_OTLP_ENDPOINT"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "nonsense")
			var log bytes.Buffer
			tel, err := telemetry.New(t.Context(), slog.New(slog.NewTextHandler(&log, nil)))
			require.NoError(t, err)
			require.NoError(t, tel.Shutdown(t.Context()))
			assert.Regexp(t, "WARN.*"+name, log.String())
		})
	}
}

func TestEachJobHasATraceOfItsOwnInTheProgramsProvider(t *testing.T) {
	spans := recordSpans(t)
	q := start(t).Queue("mail")
	ctx, activity := otel.Tracer("test").Start(t.Context(), "activity")

	for _, parent := range []string{traceParent, "garbage"} {
		jobCtx, span := q.StartJob(ctx, job, parent)
		assert.Equal(t, span, trace.SpanFromContext(jobCtx))
		assert.NotEqual(t, activity.SpanContext().TraceID(), span.SpanContext().TraceID())
		span.End()
	}

	require.Len(t, spans.Ended(), 2)
	assert.Len(t, spans.Ended()[0].Links(), 1)
	assert.Empty(t, spans.Ended()[1].Links())
}

func TestLogsCarryTraceIDs(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	handler := telemetry.WithTraceIDs(slog.NewTextHandler(&out, nil))
	logger := slog.New(handler).With("queue", "mail")
	ctx, span := sdktrace.NewTracerProvider().Tracer("test").Start(t.Context(), "job")

	logger.InfoContext(ctx, "traced")
	logger.InfoContext(t.Context(), "untraced")

	ids := span.SpanContext()
	assert.Contains(t, out.String(), fmt.Sprintf("msg=traced queue=mail trace_id=%s span_id=%s\n", ids.TraceID(), ids.SpanID()))
	assert.Contains(t, out.String(), "msg=untraced queue=mail\n")
}
