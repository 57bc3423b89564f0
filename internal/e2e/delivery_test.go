package e2e

import (
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
)

// endpoint counts the alerts that a channel's URL gets, by status.
type endpoint struct {
	url              string
	firing, resolved atomic.Int32
}

func (s *site) endpoint(status int) *endpoint {
	e := &endpoint{}
	e.url = s.serve(func(w http.ResponseWriter, r *http.Request) {
		if decode[alert](s.t, r.Body).Status == "firing" {
			e.firing.Add(1)
		} else {
			e.resolved.Add(1)
		}
		w.WriteHeader(status)
	})
	return e
}

func TestACorrectedURLIsTriedAndEachDestinationGetsItsResolution(t *testing.T) {
	s := newSite(t)
	wrong, first, second := s.endpoint(http.StatusNotFound), s.endpoint(http.StatusOK), s.endpoint(http.StatusOK)
	deploy := func(to *endpoint) (stop func()) {
		settings := s.config()
		settings.Alerts.WebhookURL = to.url
		return s.embed(settings, nil)
	}
	awaitAlert := func(at *endpoint) {
		testenv.Eventually(t, "the alert is sent there", func() bool { return at.firing.Load() > 0 })
	}
	s.sql(blindfold)
	stop := deploy(wrong)
	awaitAlert(wrong)
	stop()
	deploy(first)
	awaitAlert(first)
	deploy(second) // As in a deploy, the last worker is still there.
	awaitAlert(second)

	s.sql(unblindfold)
	testenv.Eventually(t, "both are resolved", func() bool { return first.resolved.Load() > 0 && second.resolved.Load() > 0 })
}

func TestAHealthyQueueDoesNotPingForASickOne(t *testing.T) {
	s := newSite(t)
	var pinged sync.Map
	base := s.serve(func(_ http.ResponseWriter, r *http.Request) { pinged.Store(path.Base(r.URL.Path), true) })
	was := func(name string) bool { _, ok := pinged.Load(name); return ok }
	s.sql(`ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON canaryq.jobs USING (kind <> 'hidden')`)
	for _, check := range []string{"shared", "{queue}"} {
		settings := s.config()
		well, sick := testenv.Name(t), testenv.Name(t)
		s.Exec(t, `SELECT canaryq.enqueue('hidden', queue => $1)`, sick)
		settings.Queues, settings.Alerts.HeartbeatURL = []string{well, sick}, base+"/"+check
		s.embed(settings, nil)
		s.awaitAlert("the sick one", func(a alert) bool { return a.Queue == sick })
		if check != "shared" {
			testenv.Eventually(t, "the healthy one pings", func() bool { return was(well) })
		}
		assert.False(t, was(sick) || was("shared"))
	}
}
