package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestTheConsoleDuringOutages(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	copied, err := json.Marshal(alert.Incident{
		Verdict:  queue.Verdict{State: queue.Unreachable, Cause: queue.NoTemporal, Summary: "The worker cannot reach Temporal."},
		Progress: alert.Progress{Tier: 1, TiersFrom: time.Now(), Recipients: []*alert.Recipient{{Channel: alert.Slack, Tier: 1, Failed: true}}},
		Policy:   alert.Policy{Tiers: []alert.Tier{{Channels: []alert.Name{alert.Slack}}, {After: time.Hour, Channels: []alert.Name{alert.Email}}}},
	})
	require.NoError(t, err)
	_, err = queues.SaveIncident(t.Context(), s.owner, "mail", "w", queues.Incident{Key: "k", OpenedAt: time.Now(), Open: true, Direct: true, Progress: copied})
	require.NoError(t, err)

	page := s.call(t, access.Viewer, "GET /queues/mail/incidents/k", "")
	for _, want := range []string{"cannot reach Temporal", ">failed<", "Tier 2 is told"} {
		assert.Contains(t, page.body, want, "without Temporal, the page has the workers' copy")
	}
	assert.Contains(t, s.call(t, access.Admin, "GET /queues/mail/incidents/k", "").body, `id="ack"`)
	s.Exec(t, `UPDATE canaryq.incidents SET incident = replace(incident::text, $1, $2)::jsonb`, queue.NoTemporal, queue.Unserved)
	testenv.Eventually(t, "the page of an unserved queue offers no acknowledgement", func() bool {
		page = s.call(t, access.Admin, "GET /queues/mail/incidents/k", "")
		return page.status == http.StatusOK && !strings.Contains(page.body, `id="ack"`)
	})

	lockOut := func(how string) {
		s.Exec(t, `ALTER ROLE `+s.role+` `+how)
		s.Exec(t, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = $1`, s.role)
	}
	lockOut("NOLOGIN")
	for _, path := range []string{"/", "/jobs", "/v1/queues", "/readyz"} {
		page = s.call(t, access.Viewer, "GET "+path, "")
		assert.GreaterOrEqual(t, page.status, http.StatusInternalServerError, "%s must not pass for empty", path)
		testenv.AssertNoLeak(t, path, page.body)
	}
	lockOut("LOGIN")
	testenv.Eventually(t, "the pages are back", func() bool { return s.call(t, access.Viewer, "GET /", "").status == http.StatusOK })
}
