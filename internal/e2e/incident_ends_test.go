package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func TestPausingAFailingQueueIsNoRecovery(t *testing.T) {
	s := newSite(t)
	s.enqueue("mail", 10)
	s.embed(s.impatient(), func(context.Context, jobs.Job) error { return errors.New("the key is wrong") })
	s.awaitFiring(queue.Failing)
	s.cli("pause")
	resolved := s.awaitResolved()
	assert.Contains(t, resolved.Summary, "paused")
	assert.NotContains(t, resolved.Summary, "healthy")
	s.cli("resume")
	s.awaitAlert("the trouble again", func(a alert) bool { return a.State == queue.Failing && a.Incident != resolved.Incident })
	testenv.Eventually(t, "the status that an order returns names the queue in its advice", func() bool {
		status, err := s.controls.Resume(t.Context())
		return err == nil && strings.Contains(status.Fix, "`canaryq pause --queue "+s.queue+"`")
	})
}

// listedWarning waits until `canaryq incidents` lists one incident of the queue, open or resolved.
func (s *site) listedWarning(name string, resolved bool) (warning queue.Incident) {
	s.t.Helper()
	testenv.Eventually(s.t, "the warning is listed", func() bool {
		listed := decode[[]queue.Incident](s.t, strings.NewReader(s.cli("incidents", "--json", "--queue", name)))
		if len(listed) > 0 {
			warning = listed[0]
		}
		return len(listed) == 1 && warning.ResolvedAt.IsZero() != resolved
	})
	return warning
}

func TestAWarningUnderWayAsItsWorkerStopsIsSentOnceAndListed(t *testing.T) {
	s := newSite(t)
	typo := s.queue + "s"
	s.Exec(t, `SELECT canaryq.enqueue('k', queue => $1)`, typo)
	settings, stopping := s.impatient(), make(chan struct{})
	var sent atomic.Int32
	settings.Alerts.SlackURL = s.serve(func(http.ResponseWriter, *http.Request) {
		if sent.Add(1) == 1 {
			close(stopping)
			time.Sleep(100 * time.Millisecond)
		}
	})
	stop := s.embed(settings, nil)
	select {
	case <-stopping:
	case <-time.After(time.Minute):
		t.Fatal("no warning was sent")
	}
	stop()
	warning := s.listedWarning(typo, false)
	assert.Equal(t, queue.Unserved, warning.Cause)

	s.embed(settings, nil)
	s.cli("jobs", "cancel", "--all", "--queue", typo)
	assert.Contains(t, s.awaitResolved().Summary, "still has no worker")
	s.awaitNothingToSend()
	assert.Equal(t, warning.Key, s.listedWarning(typo, true).Key)
	assert.EqualValues(t, 2, sent.Load(), "the warning and its resolution")
}

func TestAWarningThatIsOnlyLoggedIsListedAndHoldsNoAlertBack(t *testing.T) {
	s := newSite(t)
	typo := s.queue + "s"
	s.Exec(t, `SELECT canaryq.enqueue('k', queue => $1)`, typo)
	unheard := s.impatient()
	unheard.Alerts.WebhookURL = ""
	stop := s.embed(unheard, nil)
	assert.Equal(t, queue.Unserved, s.listedWarning(typo, false).Cause)
	s.embed(s.impatient(), nil)
	fired := s.awaitFirst(queue.Stalled, queue.Unserved)
	stop()
	assert.Equal(t, fired.Incident, s.listedWarning(typo, false).Key)
}
