package telemetry

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnExportersKeyComesFromAFile(t *testing.T) {
	var key atomic.Value
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { key.Store(r.Header.Get("Authorization")) }))
	defer collector.Close()
	path := filepath.Join(t.TempDir(), "headers")
	require.NoError(t, os.WriteFile(path, []byte("team=a\r\nauthorization = Basic%20YQ==\r\n"), 0o600))
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS_FILE", path)
	tel, err := New(t.Context(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	tel.Queue("mail").JobEnded("welcome", "done", 0)
	require.NoError(t, tel.Shutdown(t.Context()))
	assert.Equal(t, "Basic YQ==", key.Load())
}
