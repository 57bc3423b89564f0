package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func (s *site) awaitOutput(process *testenv.Process, text string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the output has "+text, func() bool { return strings.Contains(process.Output(), text) })
}

func (s *site) awaitJobs(n int, where string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the jobs have "+where, func() bool { return s.jobs(where) == n })
}

// awaitDoneOnce waits for n jobs to be done, and holds that each ran once.
func (s *site) awaitDoneOnce(n int) {
	s.t.Helper()
	s.awaitJobs(n, "state = 'done'")
	s.assertRanOnce(n)
}

func (s *site) assertRanOnce(n int) {
	s.t.Helper()
	runs := s.deliveries()
	assert.Len(s.t, runs, n)
	maps.DeleteFunc(runs, func(_ string, times int) bool { return times == 1 })
	assert.Empty(s.t, runs, "these ran more than once")
}

func (s *site) awaitDeliveries(n int) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint(n, " deliveries"), func() bool {
		total := 0
		for _, times := range s.deliveries() {
			total += times
		}
		return total >= n
	})
}

func (s *site) awaitStatus(what string, holds func(queue.Status) bool) (status queue.Status) {
	s.t.Helper()
	testenv.Eventually(s.t, "the queue is "+what, func() bool {
		var err error
		status, err = s.controls.Status(s.t.Context())
		return err == nil && holds(status)
	})
	return status
}

func (s *site) awaitState(state queue.State) queue.Status {
	s.t.Helper()
	return s.awaitStatus(string(state), func(status queue.Status) bool { return status.State == state })
}

func (s *site) awaitHealthy() {
	s.t.Helper()
	s.awaitStatus("healthy", func(status queue.Status) bool { return status.Healthy() })
}

// assertStaysHealthy lets a whole grace period pass first.
func (s *site) assertStaysHealthy() {
	s.t.Helper()
	status := s.awaitProofAfter(time.Now().Add(scenarioGrace + 2*time.Second))
	assert.True(s.t, status.Healthy(), status.Summary)
	assert.Empty(s.t, s.received())
}

// awaitProofAfter waits for a verdict made later than at, checked by the loop itself.
func (s *site) awaitProofAfter(at time.Time) queue.Status {
	s.t.Helper()
	return s.awaitStatus("checked again", func(status queue.Status) bool {
		if time.Now().After(at) && !status.CheckedAt.After(at) {
			assert.NoError(s.t, s.controls.Wake(s.t.Context()))
		}
		return status.CheckedAt.After(at)
	})
}

func (s *site) awaitAlert(what string, matches func(alert) bool) (found alert) {
	s.t.Helper()
	testenv.Eventually(s.t, "an alert: "+what, func() bool {
		alerts := s.received()
		i := slices.IndexFunc(alerts, matches)
		if i >= 0 {
			found = alerts[i]
		}
		return i >= 0
	})
	return found
}

func (s *site) awaitFiring(state queue.State) alert {
	s.t.Helper()
	return s.awaitAlert(string(state), func(a alert) bool { return a.Status == "firing" && a.State == state })
}

// awaitFirst holds that the first alert is this one, and names these things.
func (s *site) awaitFirst(state queue.State, cause queue.Cause, names ...string) alert {
	s.t.Helper()
	fired := s.awaitAlert("the first", func(alert) bool { return true })
	assert.Equal(s.t, string(state)+" "+string(cause), string(fired.State)+" "+string(fired.Cause), fired.Summary)
	for _, name := range names {
		assert.Contains(s.t, fired.Summary, name)
	}
	assert.NotEmpty(s.t, fired.Fix)
	return fired
}

func (s *site) awaitResolved() alert {
	s.t.Helper()
	return s.awaitAlert("resolved", func(a alert) bool { return a.Status == "resolved" })
}

func (s *site) awaitNothingToSend() {
	s.t.Helper()
	testenv.Eventually(s.t, "no incident is open or has a message to send", func() bool {
		return s.Count(s.t, `SELECT count(*) FROM canaryq.incidents WHERE active_until > now()`) == 0
	})
}

// awaitOneResolvedIncident holds that the channels, the record and Temporal all know the episode by this key alone.
func (s *site) awaitOneResolvedIncident(key string) {
	s.t.Helper()
	s.awaitResolved()
	s.awaitNothingToSend()
	assert.Equal(s.t, 1, s.Count(s.t, `SELECT count(*) FROM canaryq.incidents`))
	assert.Equal(s.t, 1, s.Count(s.t, `SELECT count(*) FROM canaryq.incidents WHERE key = $1`, key))
	testenv.Eventually(s.t, "Temporal has no workflow for it, or lists it as resolved", func() bool {
		incidents, err := s.controls.Incidents(s.t.Context(), 10)
		require.LessOrEqual(s.t, len(incidents), 1, "%+v", incidents)
		return err == nil && (len(incidents) == 0 || incidents[0].Key == key && !incidents[0].ResolvedAt.IsZero())
	})
	for _, a := range s.received() {
		assert.Equal(s.t, key, a.Incident)
	}
}
