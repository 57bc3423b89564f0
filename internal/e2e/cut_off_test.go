package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

// linkToPostgreSQL returns a link, and the worker's URL through it.
func (s *site) linkToPostgreSQL() (link, string) {
	address, err := url.Parse(s.URL(s.role))
	require.NoError(s.t, err)
	postgres := newLink(s.t, address.Host)
	return postgres, strings.Replace(s.URL(s.role), address.Host, postgres.Listen, 1)
}

func TestAWorkerWithNoRecordGoesOnWithTheLoopsIncident(t *testing.T) {
	s := newSite(t)
	postgres, through := s.linkToPostgreSQL()
	temporal := newLink(t, s.temporal.Address)
	s.env = s.with("CANARYQ_STALL_AFTER", "2s", "CANARYQ_DATABASE_URL", through)
	s.startWorker()
	s.awaitRegistered()
	postgres.cut()
	fired := s.awaitFiring(queue.Unreachable)
	s.awaitStatus("in an incident", func(status queue.Status) bool { return status.Incident != nil })

	s.startWorker("TEMPORAL_ADDRESS", temporal.Listen)
	temporal.cut()
	testenv.Eventually(t, "the newcomer has sent", func() bool { return len(s.senders()) == 2 })
	for _, received := range s.received() {
		assert.Equal(t, fired.Incident, received.Incident)
	}
}

func TestAWorkerWithoutTemporalDoesNotVouchForOneWithoutPostgreSQL(t *testing.T) {
	s := newSite(t)
	postgres, through := s.linkToPostgreSQL()
	temporal := newLink(t, s.temporal.Address)
	s.startWorker("CANARYQ_STALL_AFTER", "2s", "CANARYQ_DATABASE_URL", through)
	s.startWorker("CANARYQ_STALL_AFTER", "1h", "TEMPORAL_ADDRESS", temporal.Listen)
	s.awaitRegistered()
	postgres.cut()
	s.awaitFiring(queue.Unreachable)
	testenv.Eventually(t, "it is on record", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.incidents`) == 1 })

	temporal.cut()
	testenv.Eventually(t, "the other worker has judged alone for some checks", func() bool {
		return s.Count(t, `SELECT count(*) FROM canaryq.workers
			WHERE verdict ->> 'cause' = 'no_temporal' AND seen_at > (verdict ->> 'since')::timestamptz + interval '3 s'`) == 1
	})
	assert.Zero(t, s.Count(t, `SELECT count(*) FROM canaryq.incident_events WHERE event -> 'healthy' = 'true'`))
}

func TestARecordThatIsRefusedIsNotAskedWithoutPause(t *testing.T) {
	s := newSite(t)
	s.sql(`REVOKE SELECT ON canaryq.incidents FROM {worker}`)
	s.startWorker()
	refusals := func() int {
		return s.Count(t, `SELECT xact_rollback FROM pg_stat_database WHERE datname = current_database()`)
	}
	testenv.Eventually(t, "the worker has been refused", func() bool { return refusals() >= 10 })
	assert.Less(t, refusals(), 100, "PostgreSQL publishes its counts each second")
}

func TestASignalThatWaitedDoesNotUndoALaterOrder(t *testing.T) {
	s := newSite(t)
	stop := s.embed(s.config(), nil)
	s.awaitState(queue.Idle)
	stop()
	s.signal(queue.ActionResume)
	s.cli("pause")
	s.enqueue("mail", 3)
	s.embed(s.config(), nil)
	s.awaitStatus("paused for good", func(status queue.Status) bool { return status.State == queue.Paused && !status.Settling })
	assert.Empty(t, s.deliveries())
}
