package telemetry_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/telemetry"
)

func TestAFailedExportIsLoggedWithoutTheEndpointsPath(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL+"/planted")
	var log bytes.Buffer
	tel, err := telemetry.New(t.Context(), slog.New(slog.NewTextHandler(&log, nil)))
	require.NoError(t, err)
	runJob(t.Context(), tel.Queue("mail"))
	require.NoError(t, tel.Shutdown(t.Context()))
	assert.Regexp(t, "WARN.*cannot export metrics.*404", log.String())
	assert.Regexp(t, "WARN.*cannot export traces.*404", log.String())
	assert.NotContains(t, log.String(), "planted")
}
