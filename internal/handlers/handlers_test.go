package handlers

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

const secret = "whsec_c2l4dGVlbiBieXRlcyBhbmQgc29tZSBtb3Jl"

func post(t *testing.T, url string) jobs.Handler {
	t.Helper()
	handler, err := HTTP(url+"/hunter2", secret)
	require.NoError(t, err)
	return handler
}

func TestTheReplyDecides(t *testing.T) {
	t.Parallel()
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		verifier, _ := webhooks.NewWebhook(secret)
		assert.NoError(t, verifier.Verify(body, r.Header))
		assert.Equal(t, "/hunter2", r.URL.Path, "no redirect is followed")
		assert.Contains(t, r.Header.Get("traceparent"), "00-0100")
		_, payload, _ := strings.Cut(string(body), `"payload":`)
		status, _ := strconv.Atoi(payload[:3])
		w.Header().Set("Location", "/elsewhere")
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "120")
		}
		http.Error(w, "because", status)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	handler := post(t, server.URL)
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	ctx := trace.ContextWithSpanContext(t.Context(), span)

	for status, want := range map[int]jobstest.Outcome{
		200: jobstest.Done, 202: jobstest.Done, 422: jobstest.Dead, 400: jobstest.Retried,
		307: jobstest.Retried, 401: jobstest.Retried, 404: jobstest.Retried, 500: jobstest.Retried, 503: jobstest.Retried,
	} {
		assert.Equal(t, want, jobstest.Run(ctx, handler, status).Outcome, status)
	}
	throttled := jobstest.Run(ctx, handler, 429)
	assert.Equal(t, 2*time.Minute, throttled.Delay)
	require.EqualError(t, throttled.Err, "HTTP 429: because")
	assert.Less(t, connections.Load(), int32(5), "connections are reused")
}

func TestAnEndlessOrAbsentReplyIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for err := error(nil); strings.Contains(string(body), "flood") && err == nil; {
			_, err = w.Write(make([]byte, 1<<16))
		}
		if strings.Contains(string(body), "stall") {
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}))
	defer server.Close()
	handler := post(t, server.URL)
	assert.Equal(t, jobstest.Done, jobstest.Run(t.Context(), handler, "flood").Outcome)
	assert.Equal(t, jobstest.Done, jobstest.Run(t.Context(), handler, "stall").Outcome)

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	hung := jobstest.Run(ctx, handler, "hang")
	require.ErrorIs(t, hung.Err, context.DeadlineExceeded)
	_, blamesTheEndpoint := errors.AsType[*jobs.UnavailableError](hung.Err)
	assert.False(t, blamesTheEndpoint)
}

func TestAnEndpointThatIsDownIsNotTheJobsFaultAndKeepsItsURL(t *testing.T) {
	t.Parallel()
	result := jobstest.Run(t.Context(), post(t, "http://"+testenv.FreeAddress(t)), 1)
	assert.Equal(t, jobstest.HeldBack, result.Outcome)
	assert.NotContains(t, result.Err.Error(), "hunter2")
}

func TestTheExitCodeDecidesAndTheEndOfStderrIsKept(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]jobstest.Outcome{
		"true": jobstest.Done, "sleep 3 &": jobstest.Done, "exit 65": jobstest.Dead,
		"exit 1": jobstest.Retried, "kill -9 $$": jobstest.Retried,
	} {
		assert.Equal(t, want, jobstest.Run(t.Context(), Command(command, ""), strings.Repeat("unread ", 1<<17)).Outcome, command)
	}
	err := jobstest.Run(t.Context(), Command("seq 1000000 >&2; exit 3", ""), 1).Err
	assert.Regexp(t, `(?s)^exit status 3: .{1000}.{0,500}\n1000000$`, err.Error())
}

func TestACommandInheritsNoSecret(t *testing.T) {
	for _, name := range []string{"CANARYQ_ALERT_SLACK_URL", "TEMPORAL_API_KEY", "OTEL_EXPORTER_OTLP_HEADERS", "PGPASSWORD"} {
		t.Setenv(name, "hunter2")
	}
	t.Setenv("DATABASE_URL", "postgres://hunter2")
	t.Setenv("APP_SETTING", "kept")
	err := jobstest.Run(t.Context(), Command("env | grep -e hunter2 -e APP_SETTING >&2; false", `"postgres://hunter2"`), 1).Err
	assert.EqualError(t, err, "exit status 1: APP_SETTING=kept")
}

func TestAnInterruptedCommandTakesItsChildrenWithIt(t *testing.T) {
	t.Parallel()
	// The pipe stays open for as long as the child lives.
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan jobstest.Result)
	go func() { ended <- jobstest.Run(ctx, Command("sleep 600 >"+pipe+" & wait", ""), 1) }()
	reader, err := os.Open(pipe)
	require.NoError(t, err)
	defer reader.Close()
	cancel()
	assert.Equal(t, jobstest.Retried, (<-ended).Outcome)
	_ = reader.SetDeadline(time.Now().Add(time.Minute)) // Not every system has deadlines on pipes.
	_, err = io.ReadAll(reader)
	assert.NoError(t, err)
}
