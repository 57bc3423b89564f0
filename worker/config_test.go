package worker

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/config"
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

func TestABlankVariableKeepsTheFilesValueOrTheDefault(t *testing.T) {
	for name := range config.Fields {
		t.Setenv(name, " \r")
	}
	got, err := ConfigFromEnv()
	require.NoError(t, err)
	assert.Equal(t, DefaultConfig(), got)

	got, err = fromFile(t, "keep_dead = '90d'\nalert_slack_url = ' http://127.0.0.1/s '\nmax_wait = 'OFF'")
	require.NoError(t, err)
	assert.Equal(t, 90*24*time.Hour, got.KeepDead)
	assert.Equal(t, "http://127.0.0.1/s", got.Alerts.SlackURL)
	assert.Zero(t, got.MaxWait)
}

func TestOnlyAVariableWithThePrefixIsRead(t *testing.T) {
	t.Setenv("DATABASE_URL", "postgres://elsewhere")
	t.Setenv("LEASE", "never")
	t.Setenv("CANARYQ_HANDLER_SECRET", " Secret\n")
	t.Setenv("CANARYQ_STALL_AFTER", "0s")
	got, err := ConfigFromEnv()
	require.NoError(t, err)
	want := DefaultConfig()
	want.HandlerSecret = "Secret"
	want.StallAfter = 0
	assert.Equal(t, want, got)
}

func TestABadValueIsNamedWithItsRemedy(t *testing.T) {
	for name, remedy := range map[string]string{
		"CANARYQ_CONCURRENCY": "a whole number", "CANARYQ_LEASE": "a duration", "CANARYQ_MAX_WAIT": "a duration",
		"CANARYQ_PAYLOAD_MEMORY": "a size", "CANARYQ_LOG_LEVEL": "debug", "CANARYQ_LOG_FORMAT": "text or json",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, " 0x10 ")
			_, err := ConfigFromEnv()
			assert.ErrorContains(t, err, name+` is "0x10": set it to `+remedy)
		})
	}
}
