package worker

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettingsAreReadAsPeopleTypeThem(t *testing.T) {
	for name, value := range map[string]string{
		"QUEUE": " mail, reports,,mail\r", "LEASE": " 1M 30S\r\n", "CONCURRENCY": " 7 ", "MAX_ATTEMPTS": "", "LOG_LEVEL": "Warn",
		"LOG_FORMAT": "JSON", "HTTP_ADDRESS": " OFF",
	} {
		t.Setenv("CANARYQ_"+name, value)
	}
	got, err := ConfigFromEnv()
	require.NoError(t, err)
	assert.Equal(t, []string{"mail", "reports"}, got.Queues)
	assert.Equal(t, 90*time.Second, got.Lease)
	assert.Equal(t, []int{7, DefaultConfig().MaxAttempts}, []int{got.Concurrency, got.MaxAttempts})
	assert.True(t, got.LogLevel == slog.LevelWarn && got.LogJSON && got.HTTPAddress == Off)
	_, err = got.Queue()
	assert.ErrorContains(t, err, "--queue")
}
