package alert

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

// secret is part of every URL, key, password and reply in these tests.
const secret = "hunter2hunter2"

var (
	routingKey = secret + strings.Repeat("0", 32-len(secret))
	signingKey = "whsec_" + base64.StdEncoding.EncodeToString([]byte(routingKey))
)

// assertNoSecret looks through err and all that it wraps, as Temporal's history would.
func assertNoSecret(t *testing.T, err error) {
	t.Helper()
	if err == nil {
		return
	}
	for _, private := range []string{secret, signingKey, "127.0.0.1"} {
		assert.NotContains(t, err.Error(), private)
	}
	assertNoSecret(t, errors.Unwrap(err))
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			assertNoSecret(t, cause)
		}
	}
}

func newSet(t *testing.T, c Config) *Set {
	t.Helper()
	set, err := New(c, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return set
}

// httpChannels points every HTTP channel at base, each under its own name.
func httpChannels(base string) Config {
	base = strings.Replace(base, "://", "://user:"+secret+"@", 1)
	return Config{
		WebhookURL: base + "/webhook/" + secret, WebhookSecret: signingKey,
		SlackURL:     base + "/slack/" + secret,
		PagerDutyURL: base + "/pagerduty/" + secret, PagerDutyKey: routingKey,
		AlertmanagerURL: base + "/alertmanager/" + secret,
		HeartbeatURL:    base + "/heartbeat/" + secret,
	}
}

func firing() Message {
	opened := time.Now().Add(-time.Minute).UTC().Truncate(time.Second)
	return Message{
		Incident: "mail-1", Queue: "mail", OpenedAt: opened, Tier: 1,
		Verdict: queue.Verdict{
			State: queue.Blind, Cause: queue.JobsHidden, Since: opened,
			Summary: `Policy "<!channel> & co" hides 7 jobs.`, Fix: "Run:\nALTER ROLE app BYPASSRLS;",
			Role: "app", Table: "canaryq.jobs", Worker: "host-1", Counts: queue.Counts{Due: 9, Hidden: 7},
		},
	}
}

func resolved(m Message) Message {
	m.Resolution = "Sight is proven again."
	return m
}

// oversized fills each text with what grows most when it is escaped.
func oversized() Message {
	m, filler := firing(), strings.Repeat("<&\x01", 50_000)
	m.AckedBy, m.Verdict.Summary, m.Verdict.Fix = filler, filler, filler
	m.Verdict.Role, m.Verdict.Table, m.Verdict.Worker = filler, filler, filler
	return m
}

type received[T any] struct {
	header http.Header
	raw    []byte
	body   T
}

// A service is a loopback stand-in that answers 400 to what the real one documents as invalid.
type service[T any] struct {
	url      string
	mu       sync.Mutex
	accepted []received[T]
}

func newService[T any](t *testing.T, valid func(received[T]) bool) *service[T] {
	t.Helper()
	s := &service[T]{}
	s.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		raw, err := io.ReadAll(r.Body)
		got := received[T]{header: r.Header, raw: raw}
		if err != nil || r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" ||
			json.Unmarshal(raw, &got.body) != nil || !valid(got) {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.accepted = append(s.accepted, got)
		w.WriteHeader(http.StatusAccepted)
	})
	return s
}

func (s *service[T]) all() []received[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func send(t *testing.T, set *Set, channel Name, messages ...Message) {
	t.Helper()
	for _, m := range messages {
		require.NoError(t, set.Notify(t.Context(), channel, m))
	}
}
