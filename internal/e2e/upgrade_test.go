package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	alerts "github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestAnUpgradeCarriesOverJobsAPauseAndAnOpenIncidentUnderItsKey(t *testing.T) {
	t.Parallel()
	for n, release := range []testenv.Release{testenv.Version1, testenv.Version2} {
		t.Run(fmt.Sprint("from version ", n+1), func(t *testing.T) {
			t.Parallel()
			s := unmigratedSite(t, testenv.NewDatabase(t), testenv.Temporal(t))
			s.runOld(release, s.with("CANARYQ_DATABASE_URL", s.AdminURL), "migrate", "--worker-role", s.role)
			old := testenv.StartProgram(t, s.env, testenv.ReleasedBinary(t, release), "worker")
			s.awaitState(queue.Idle)
			s.signal(queue.ActionPause)
			s.awaitState(queue.Paused)
			s.enqueue("mail", 3)
			s.sql(blindfold)
			fired := s.awaitFiring(queue.Blind)
			_, err := s.controls.Ack(t.Context(), "Kim")
			require.NoError(t, err)
			testenv.Eventually(t, "the incident has the acknowledgement", func() bool {
				listed, err := s.controls.Incidents(t.Context(), 1)
				return err == nil && len(listed) == 1 && listed[0].AckedBy == "Kim"
			})
			old.Signal(syscall.SIGTERM)
			require.Zero(t, old.Wait(t))

			s.cliAsAdmin("migrate", "--worker-role", s.role)
			s.startWorker()
			s.startWorker()
			s.awaitStatus("in the same incident", func(status queue.Status) bool {
				return status.State == queue.Blind && status.Incident != nil && status.Incident.Key == fired.Incident && status.Source == ""
			})
			s.sql(unblindfold)
			assert.Equal(t, fired.Incident, s.awaitResolved().Incident)
			assert.Len(t, s.received(), 2, "it is not told anew")
			s.awaitNothingToSend()
			listed := decode[[]alerts.Account](t, strings.NewReader(s.cli("incidents", "--json")))
			require.Len(t, listed, 1)
			assert.Equal(t, fired.Incident+" Kim canary_hidden", fmt.Sprint(listed[0].Key, " ", listed[0].AckedBy, " ", listed[0].Causes[0].Cause))

			s.awaitState(queue.Paused)
			assert.Empty(t, s.deliveries())
			s.cli("resume")
			s.awaitDoneOnce(3)
		})
	}
}

// Temporal has no workflow for either of these, so only the migration can carry them over.
func TestAnUpgradeCarriesOverAWarningAndAnIncidentThatWorkersSentThemselves(t *testing.T) {
	t.Parallel()
	s := unmigratedSite(t, testenv.NewDatabase(t), testenv.Temporal(t))
	temporal := s.throughLink()
	s.env = s.with("CANARYQ_STALL_AFTER", "2s")
	s.runOld(testenv.Version2, s.with("CANARYQ_DATABASE_URL", s.AdminURL), "migrate", "--worker-role", s.role)
	old := testenv.StartProgram(t, s.env, testenv.ReleasedBinary(t, testenv.Version2), "worker")
	s.awaitRegistered()
	temporal.cut()
	s.sql(`SELECT canaryq.enqueue('k', queue => '{queue}s')`)
	keys := []string{s.awaitFiring(queue.Unreachable).Incident, s.awaitFiring(queue.Stalled).Incident}
	old.Signal(syscall.SIGTERM)
	old.Wait(t)

	s.cliAsAdmin("migrate", "--worker-role", s.role)
	listed := decode[[]alerts.Account](t, strings.NewReader(s.cli("incidents", "--json", "--all-queues")))
	require.Len(t, listed, 2)
	assert.ElementsMatch(t, keys, []string{listed[0].Key, listed[1].Key})
	s.cli("jobs", "cancel", "--all", "--queue", s.queue+"s")
	temporal.mend()
	s.startWorker()
	for _, key := range keys {
		s.awaitAlert("the end of "+key, func(a alert) bool { return a.Status == "resolved" && a.Incident == key })
	}
	assert.Len(t, s.received(), 4)
}
