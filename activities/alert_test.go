package activities

import (
	"context"
	"errors"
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
	"github.com/canaryq/canaryq/queue"
)

type noDatabase struct{}

func (noDatabase) Update(_ context.Context, known alert.Record, _ func(*alert.Record)) (alert.Record, error) {
	return known, errors.New("down")
}

func TestAlertReturnsItsAttemptAlsoWhenItFailsAndNeedsNoDatabase(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]struct {
		outcome alert.Outcome
		retryIn time.Duration
	}{
		http.StatusNoContent:           {outcome: alert.Delivered},
		http.StatusBadRequest:          {outcome: alert.Refused},
		http.StatusTooManyRequests:     {alert.Failed, 42 * time.Second},
		http.StatusInternalServerError: {alert.Failed, time.Second},
	} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if status == http.StatusTooManyRequests {
					w.Header().Set("Retry-After", "42")
				}
				w.WriteHeader(status)
				_, _ = io.WriteString(w, r.URL.Path)
			}))
			defer server.Close()
			quiet := slog.New(slog.DiscardHandler)
			set, err := alert.New(alert.Config{SlackURL: server.URL + "/hunter2"}, quiet)
			require.NoError(t, err)
			delivered := map[alert.Name]bool{}
			keeper := &alert.Keeper{
				Store: noDatabase{}, Channels: set, Logger: quiet, Attempted: func(to alert.Name, ok bool) { delivered[to] = ok },
			}
			steps := &Activities{Queues: map[string]Queue{"default-test-workflow-id": {Keeper: keeper}}}
			var suite testsuite.WorkflowTestSuite
			suite.SetLogger(log.NewStructuredLogger(quiet))
			env := suite.NewTestActivityEnvironment()
			env.RegisterActivity(steps)
			var record alert.Record
			record.Trouble(queue.Verdict{State: queue.Blind}, time.Now())

			answer, err := env.ExecuteActivity(steps.Alert, AlertInput{Channel: alert.Slack, Incident: record.Latest()})

			var result AlertResult
			if want.outcome == alert.Delivered {
				require.NoError(t, err)
				require.NoError(t, answer.Get(&result))
			} else {
				var failure *temporal.ApplicationError
				require.ErrorAs(t, err, &failure)
				require.NoError(t, failure.Details(&result))
				require.NoError(t, failure.Unwrap())
				assert.NotContains(t, failure.Error(), "hunter2")
			}
			attempt := result.Incident.Recipients()[0]
			assert.Equal(t, want.outcome, attempt.Recipient.Outcome)
			assert.Equal(t, want.retryIn, max(attempt.Recipient.RetryAt.Sub(attempt.At), 0).Round(time.Second))
			assert.Equal(t, map[alert.Name]bool{alert.Slack: want.outcome == alert.Delivered}, delivered)
			assert.False(t, result.Stored)
		})
	}
}
