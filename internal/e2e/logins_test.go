package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestADirectURLThatIsRefusedIsAlertedUntilItWorks(t *testing.T) {
	s := newSite(t)
	listener := s.Role(t, "listener")
	s.sql(`ALTER ROLE ` + listener + ` NOLOGIN`)
	s.env["CANARYQ_DIRECT_DATABASE_URL"] = s.URL(listener)
	var pings atomic.Int32
	s.env["CANARYQ_HEARTBEAT_URL"] = s.serve(func(http.ResponseWriter, *http.Request) { pings.Add(1) })
	s.startWorker()
	fired := s.awaitFiring(queue.Late)
	assert.Equal(t, queue.NotListening, fired.Cause)
	assert.Contains(t, fired.Summary, "CANARYQ_DIRECT_DATABASE_URL")
	before := pings.Load()
	testenv.Eventually(t, "the dead-man ping goes on", func() bool { return pings.Load() > before })

	s.sql(`ALTER ROLE ` + listener + ` LOGIN`)
	s.awaitOneResolvedIncident(fired.Incident)
}
