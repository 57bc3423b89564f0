package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

func TestADirectURLThatIsRefusedIsAlertedUntilItWorks(t *testing.T) {
	s := newSite(t)
	listener := s.Role(t, "listener")
	s.sql(`ALTER ROLE ` + listener + ` NOLOGIN`)
	s.env["CANARYQ_DIRECT_DATABASE_URL"] = s.URL(listener)
	s.startWorker()
	fired := s.awaitFiring(queue.Late)
	assert.Equal(t, queue.NotListening, fired.Cause)
	assert.Contains(t, fired.Summary, "CANARYQ_DIRECT_DATABASE_URL")

	s.sql(`ALTER ROLE ` + listener + ` LOGIN`)
	s.awaitOneResolvedIncident(fired.Incident)
}
