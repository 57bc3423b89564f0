package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestTheConsoleDuringOutages(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	policy := alert.Policy{Tiers: []alert.Tier{{Channels: []alert.Name{alert.Slack}}, {After: time.Hour, Channels: []alert.Name{alert.Email}}}}
	change := func(subject alert.Subject, do func(*alert.Record)) string {
		changed, err := record.Store{DB: s.owner}.Update(t.Context(), alert.Record{Subject: subject}, do)
		require.NoError(t, err)
		return changed.Latest().Key
	}
	open := func(r *alert.Record) {
		now := time.Now()
		r.Trouble(queue.Verdict{State: queue.Unreachable, Cause: queue.NoTemporal, Summary: "The worker cannot reach Temporal."}, now)
		incident := r.Open()
		incident.Follow(policy, now)
		incident.Finish(incident.Begin("mail", incident.Plan(policy, now)[0], now), alert.ErrPermanent, now)
	}
	mail := alert.Subject{Queue: "mail"}
	key := change(mail, open)

	page := s.call(t, access.Admin, "GET /queues/mail/incidents/"+key, "")
	for _, want := range []string{"cannot reach Temporal", ">failed<", "Tier 2 is told", `name="incident" value="` + key} {
		assert.Contains(t, page.body, want, "the page needs no Temporal")
	}
	page = s.call(t, access.Admin, "GET /queues/mail/incidents/"+change(alert.Subject{Queue: "mail", Unattended: true}, open), "")
	assert.Equal(t, http.StatusOK, page.status)
	assert.NotContains(t, page.body, `id="ack"`, "a warning has no escalation to stop")

	// An acknowledgement from a stale page must not silence the next incident.
	s.Exec(t, `SELECT canaryq.enqueue('k', queue => 'mail')`)
	change(mail, func(r *alert.Record) { r.Stop(time.Now()) })
	next := change(mail, open)
	assertProblem(t, s.call(t, access.Admin, "POST /v1/queues/mail/ack", `{"by": "Kim", "incident": "`+key+`"}`), 409, "has ended")
	assert.NotContains(t, s.call(t, access.Admin, "GET /v1/queues/mail", "").body, "Kim")
	assert.Contains(t, s.call(t, access.Admin, "POST /v1/queues/mail/ack", `{"by": "Kim", "incident": "`+next+`"}`).body, `"acked_by":"Kim"`)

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
