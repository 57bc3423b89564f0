package activities

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/canaryq/canaryq/internal/alert"
)

func TestAlertTellsTemporalWhetherToRetry(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		status    int
		errorType string
		delay     time.Duration
	}{
		{status: http.StatusNoContent},
		{status: http.StatusBadRequest, errorType: AlertRefused},
		{status: http.StatusTooManyRequests, errorType: AlertFailed, delay: 42 * time.Second},
		{status: http.StatusInternalServerError, errorType: AlertFailed},
	} {
		t.Run(http.StatusText(tc.status), func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if tc.delay > 0 {
					w.Header().Set("Retry-After", "42")
				}
				w.WriteHeader(tc.status)
				_, _ = io.WriteString(w, r.URL.Path)
			}))
			defer server.Close()
			quiet := slog.New(slog.DiscardHandler)
			set, err := alert.New(alert.Config{SlackURL: server.URL + "/hunter2"}, quiet)
			require.NoError(t, err)
			delivered := map[string]bool{}
			alerter := &Alerter{Channels: set, Delivered: func(in AlertInput, ok bool) { delivered[string(in.Channel)] = ok }}
			var suite testsuite.WorkflowTestSuite
			suite.SetLogger(log.NewStructuredLogger(quiet))
			env := suite.NewTestActivityEnvironment()
			env.RegisterActivity(alerter)

			_, err = env.ExecuteActivity(alerter.Alert, AlertInput{Channel: alert.Slack})

			assert.Equal(t, map[string]bool{"slack": tc.errorType == ""}, delivered)
			if tc.errorType == "" {
				require.NoError(t, err)
				return
			}
			var failure *temporal.ApplicationError
			require.ErrorAs(t, err, &failure)
			assert.Equal(t, tc.errorType, failure.Type())
			assert.Equal(t, tc.errorType == AlertRefused, failure.NonRetryable())
			assert.Equal(t, tc.delay, failure.NextRetryDelay())
			require.NoError(t, failure.Unwrap())
			assert.NotContains(t, failure.Error(), "hunter2")
		})
	}
}
