package alert

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

// sendThrough makes a script use real channels.
func (s *script) sendThrough(c Config) {
	set := newSet(s.t, c)
	s.policy = set.Policy()
	s.answer = func(channel Name, m Message) error {
		m.OpenedAt = time.Now().Add(-time.Minute)
		return set.Notify(s.t.Context(), channel, m)
	}
}

func TestEachAlertmanagerHearsTheAlertAndTheResolution(t *testing.T) {
	s := newScript(t, verdictBlind, "")
	first, second := testenv.Alertmanager(t), testenv.Alertmanager(t)
	refuses, down := answering(http.StatusNotFound, "", "")(t), answering(http.StatusBadGateway, "", "")(t)
	s.sendThrough(Config{
		AlertmanagerURL: fmt.Sprintf("%s,%s, %s,%s", refuses, first, down, second),
		Escalation:      "0s:alertmanager,1h:log",
	})
	s.until(10 * time.Minute)
	assert.Len(t, activeAlerts(t, first), 1)
	assert.Len(t, activeAlerts(t, second), 1)

	s.resolveAt(10 * time.Minute)
	assert.Empty(t, activeAlerts(t, first))
	assert.Empty(t, activeAlerts(t, second))
	s.arrived(Log)
}

func TestAnAlertmanagerThatMissedTheResolutionGetsItLater(t *testing.T) {
	s := newScript(t, verdictBlind, "")
	var status atomic.Int32
	status.Store(http.StatusOK)
	flaky := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) })
	s.sendThrough(Config{AlertmanagerURL: answering(http.StatusOK, "", "")(t) + "," + flaky})
	s.until(time.Minute).incident().Resolve("Over.", s.now)
	status.Store(http.StatusServiceUnavailable)
	s.until(time.Minute + 10*time.Second)
	status.Store(http.StatusOK)
	s.until(time.Hour)

	s.arrived(Alertmanager, "0s blind", "1m0s resolved")
	s.arrived("alertmanager-2", "0s blind", "1m15s resolved")
}

func TestAlertmanagerURLsAreReadAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	const a, b = "http://127.0.0.1:1", "http://user:with,comma@127.0.0.1:2"
	want := newSet(t, Config{AlertmanagerURL: a + "," + b}).Policy()
	require.Len(t, want.Destinations, 2)
	for _, typed := range []string{a + " , " + b + ",", a + "\r\n" + b + "\r\n", a + " " + b, a + "," + b + "," + a} {
		assert.Equal(t, want, newSet(t, Config{AlertmanagerURL: typed}).Policy(), typed)
	}
	assert.Equal(t, want.Destinations[:1], newSet(t, Config{AlertmanagerURL: a}).Policy().Destinations, "adding one does not move the first")

	for typed, mistake := range map[string]string{a + ",127.0.0.1:2/" + secret: "entry 2 of CANARYQ_ALERT_ALERTMANAGER_URL", ",": "full URL"} {
		_, err := New(Config{AlertmanagerURL: typed}, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, mistake)
		assertNoSecret(t, err)
	}
}
