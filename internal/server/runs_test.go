package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/api"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

// suspendNext has a queue's next job save a step, log a line and wait for a signal, as a handler would.
func (s *site) suspendNext(t *testing.T, name, output, message string) {
	t.Helper()
	ctx := t.Context()
	settings, err := queues.Read(ctx, s.owner, name)
	require.NoError(t, err)
	table := queues.Table(s.owner, settings)
	claimed, err := table.Claim(ctx, store.ClaimRequest{Limit: 1, Lease: time.Minute})
	require.NoError(t, err)
	job := claimed[0]
	journal := table.Journal(jobctx.Holder{Queue: name, ID: job.Job.ID, Token: job.Token, Life: store.RunLife(job.Job.Life)}, time.Minute)
	_, err = journal.Save(ctx, jobctx.Step{Name: "plan/draft", Output: json.RawMessage(quote(output)), Took: 1200 * time.Millisecond})
	require.NoError(t, err)
	_, err = journal.Add(ctx, jobctx.Log, []string{jobctx.LogLine{Message: message}.Encode()})
	require.NoError(t, err)
	_, err = journal.Await(ctx, jobctx.Wait{Name: "ok", For: jobctx.ForSignal, Subject: "approval", Span: new(48 * time.Hour)})
	require.NoError(t, err)
	require.Equal(t, store.Recorded, table.Finish(ctx, []store.Outcome{{Lease: job.Lease(), Ending: store.Suspended, Why: "suspended"}})[0].Status)
}

func TestRunsThroughTheAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	id := s.enqueue(t, jobs.Request{Queue: "agents", Kind: "agent"})
	s.suspendNext(t, "agents", testenv.Private, testenv.Private)
	job := "/v1/jobs/" + id

	t.Run("shows steps and logs to the admin alone", func(t *testing.T) {
		shown := answer[admin.Record](t, s.call(t, access.Admin, "GET "+job+"?wait=1ms", ""))
		require.Len(t, shown.Steps, 2)
		assert.WithinDuration(t, time.Now().Add(48*time.Hour), *shown.Steps[1].WaitsFor.Until, time.Minute)
		assert.Equal(t, "suspended", shown.Deliveries[0].Ended)
		for _, path := range []string{job, job + "/logs", job + "/steps/plan%2Fdraft", "/jobs/" + id} {
			assert.Contains(t, s.call(t, access.Admin, "GET "+path, "").body, testenv.Private, path)
			for _, role := range []access.Role{"", access.Producer, access.Viewer} {
				assert.NotContains(t, s.call(t, role, "GET "+path, "").body, testenv.Private, path)
			}
		}
		assertProblem(t, s.call(t, access.Admin, "GET "+job+"/steps/ok", ""), http.StatusNotFound, "no saved step")
		assertProblem(t, s.call(t, access.Admin, "GET /v1/jobs/999/logs", ""), http.StatusNotFound, "no job 999")
		assert.Contains(t, s.call(t, access.Admin, "GET "+job+"/logs?after=1", "").body, `"logs":[]`)
	})

	t.Run("sends signals", func(t *testing.T) {
		signal := "POST " + job + "/signals/"
		assertProblem(t, s.call(t, access.Viewer, signal+"approval", ""), http.StatusForbidden, "may not send signals")
		assertProblem(t, s.call(t, access.Producer, signal+"approval", "{"), http.StatusBadRequest, "not valid JSON")
		assertProblem(t, s.call(t, access.Producer, signal+"approval", `"\u0000"`), http.StatusUnprocessableEntity, "Unicode")
		assertProblem(t, s.call(t, access.Producer, signal+"approval", quote(strings.Repeat("x", 1<<20))), http.StatusUnprocessableEntity, "1 MiB")
		assertProblem(t, s.call(t, access.Producer, signal+strings.Repeat("x", 201), ""), http.StatusUnprocessableEntity, "200 bytes")
		for _, unknown := range []string{"999", "0", "x"} {
			assertProblem(t, s.call(t, access.Producer, "POST /v1/jobs/"+unknown+"/signals/approval", ""), http.StatusNotFound, unknown)
		}
		answer[operate.Signal](t, s.call(t, access.Producer, signal+"approval", ""))
		answer[operate.Signal](t, s.call(t, access.Producer, signal+"approval", "\ufeff"+quote(testenv.Private)+"\r\n"))
		assert.Equal(t, []string{"null", quote(testenv.Private)},
			testenv.Scalar[[]string](t, s.Database, `SELECT array_agg(payload ORDER BY number) FROM canaryq.signals`))
	})

	t.Run("runs a finished job again", func(t *testing.T) {
		rerun := "POST " + job + "/rerun"
		assertProblem(t, s.call(t, access.Admin, rerun, ""), http.StatusConflict, "is waiting")
		answer[api.Cancelled](t, s.call(t, access.Admin, "POST "+job+"/cancel", ""))
		assertProblem(t, s.call(t, access.Producer, "POST "+job+"/signals/approval", ""), http.StatusConflict, "it is cancelled")

		assertProblem(t, s.call(t, access.Producer, rerun, ""), http.StatusForbidden, "may not")
		assertProblem(t, s.call(t, access.Admin, "POST /v1/jobs/999/rerun", ""), http.StatusNotFound, "no job 999")
		for body, says := range map[string]string{`{"from": "nope"}`: "nope", `{"form": "ok"}`: "form", `{"from": ""}`: "empty", `"ok"`: "STEP"} {
			assertProblem(t, s.call(t, access.Admin, rerun, body), http.StatusUnprocessableEntity, says)
		}
		for body, steps := range map[string]int{"": 0, "{}": 0, `{"from": "ok"}`: 1} {
			made := answer[operate.Rerun](t, s.call(t, access.Admin, rerun, body))
			assert.Len(t, answer[admin.Record](t, s.call(t, access.Admin, "GET /v1/jobs/"+made.ID, "")).Steps, steps)
		}
	})

	t.Run("lists and signals a suspended row", func(t *testing.T) {
		s.adopt(t, "invoices", false)
		s.Exec(t, `INSERT INTO invoices (id, kind) VALUES ('a/b', 'charge')`)
		s.suspendNext(t, "invoices", "drafted", "a line")
		assert.Len(t, answer[api.JobList](t, s.call(t, access.Viewer, "GET /v1/jobs?queue=invoices&state=waiting", "")).Jobs, 1)
		assert.Contains(t, s.call(t, access.Admin, "GET /jobs?queue=invoices", "").body, `id="tab-waiting"`)
		answer[operate.Signal](t, s.call(t, access.Producer, "POST /v1/jobs/a%2Fb/signals/approval?queue=invoices", ""))

		s.Exec(t, `UPDATE invoices SET status = 'done'; DELETE FROM canaryq.leases`)
		assert.Contains(t, s.call(t, access.Admin, "GET /jobs/a%2Fb?queue=invoices", "").body, "drafted")
		assertProblem(t, s.call(t, access.Admin, "POST /v1/jobs/a%2Fb/retry?queue=invoices", ""), http.StatusConflict, "is done")
	})
	assert.NotContains(t, s.log.String(), testenv.Private)
}
