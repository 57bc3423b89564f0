package alert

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

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/internal/webhook"
)

func answering(code int, header, value string) func(*testing.T) string {
	return func(t *testing.T) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			if header != "" {
				w.Header().Set(header, value)
			}
			w.WriteHeader(code)
			_, _ = io.WriteString(w, r.URL.String())
		})
	}
}

func hanging(t *testing.T) string {
	return serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
}

func untrusted(t *testing.T) string {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func TestHTTPFailures(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		server     func(*testing.T) string
		deadline   time.Duration
		want       string
		permanent  bool
		retryAfter time.Duration
	}{
		"400":               {server: answering(400, "", ""), want: "400 Bad Request", permanent: true},
		"410":               {server: answering(410, "Retry-After", "5"), want: "410 Gone", permanent: true},
		"redirect":          {server: answering(302, "Location", "/"+secret), want: "redirects", permanent: true},
		"408":               {server: answering(408, "", ""), want: "408"},
		"429":               {server: answering(429, "Retry-After", "7"), want: "429", retryAfter: 7 * time.Second},
		"429 with nonsense": {server: answering(429, "Retry-After", "-"+secret), want: "429"},
		"429 for a year":    {server: answering(429, "Retry-After", "31536000"), want: "429", retryAfter: time.Hour},
		"500":               {server: answering(500, "", ""), want: "500"},
		"503":               {server: answering(503, "Retry-After", "2"), want: "503", retryAfter: 2 * time.Second},
		"hang":              {server: hanging, deadline: 100 * time.Millisecond, want: "did not answer"},
		"bad certificate":   {server: untrusted, want: "certificate"},
		"closed port":       {server: func(t *testing.T) string { return "http://" + testenv.FreeAddress(t) }, want: "refused"},
	} {
		for _, channel := range []Name{Webhook, Slack, PagerDuty, Alertmanager} {
			t.Run(name+"/"+string(channel), func(t *testing.T) {
				t.Parallel()
				set, ctx := newSet(t, httpChannels(tc.server(t))), t.Context()
				if tc.deadline > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, tc.deadline)
					defer cancel()
				}

				err := set.Notify(ctx, channel, firing())

				require.ErrorContains(t, err, tc.want)
				assert.Equal(t, tc.permanent, errors.Is(err, ErrPermanent))
				busy := &BusyError{}
				errors.As(err, &busy)
				assert.Equal(t, tc.retryAfter, busy.RetryAfter)
				assertNoSecret(t, err)
			})
		}
	}
}

func TestRetryAfterMayBeADate(t *testing.T) {
	t.Parallel()
	assert.InDelta(t, 90, webhook.RetryAfter(time.Now().Add(90*time.Second).UTC().Format(http.TimeFormat)).Seconds(), 5)
	assert.Negative(t, webhook.RetryAfter(time.Now().Add(-time.Minute).UTC().Format(http.TimeFormat)))
}

func TestHeartbeat(t *testing.T) {
	t.Parallel()
	for reply, want := range map[string]string{"OK": "", "OK (not found)": "no such check", "OK (rate limited)\n": "too frequent"} {
		pinged := make(chan string, 1)
		base := serve(t, func(w http.ResponseWriter, r *http.Request) {
			pinged <- r.URL.Path
			_, _ = io.WriteString(w, reply)
		})
		err := newSet(t, httpChannels(base)).Heartbeat(t.Context(), "mail")
		require.Len(t, pinged, 1)
		assert.Equal(t, "/heartbeat/"+secret, <-pinged)
		if want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
	}

	err := newSet(t, httpChannels(answering(404, "", "")(t))).Heartbeat(t.Context(), "mail")
	require.ErrorContains(t, err, "CANARYQ_HEARTBEAT_URL")
	assertNoSecret(t, err)
	assert.NoError(t, newSet(t, Config{}).Heartbeat(t.Context(), "mail"))
}
