package server_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/api"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
)

func answer[T any](t *testing.T, r reply) (value T) {
	t.Helper()
	require.Equal(t, http.StatusOK, r.status, r.body)
	require.NoError(t, json.Unmarshal([]byte(r.body), &value))
	return value
}

func assertProblem(t *testing.T, r reply, status int, says string) {
	t.Helper()
	assert.Equal(t, status, r.status, r.body)
	assert.Equal(t, "application/problem+json", r.header.Get("Content-Type"))
	assert.Contains(t, r.body, says)
}

// No Temporal and no worker runs here, so all of this is shown to need neither.
func TestTheAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	count := func(kind string) int { return s.Count(t, `SELECT count(*) FROM canaryq.jobs WHERE kind = $1`, kind) }
	finish := func(id string) {
		s.Exec(t, `UPDATE canaryq.jobs SET state = 'done', finished_at = now(), result = '{"n": 12345678901234567890}' WHERE id = $1::text::bigint`, id)
	}

	t.Run("enqueues one job or many", func(t *testing.T) {
		id := answer[api.Enqueued](t, s.call(t, access.Producer, "POST /v1/jobs", "\ufeff\r\n"+`{"Kind": " one ", "payload": {"n": 12345678901234567890}}`)).ID
		job := answer[admin.Record](t, s.call(t, access.Admin, "GET /v1/jobs/"+id, ""))
		assert.Equal(t, []string{"one", "mail", `{"n":12345678901234567890}`}, []string{job.Kind, job.Queue, string(job.Payload)})

		ids := answer[api.Enqueued](t, s.call(t, access.Producer, "POST /v1/jobs",
			`[{"kind": "many", "unique_key": "b"}, {"kind": "many", "queue": "other", "group_key": "acme", "after": ["`+id+`"]}, {"kind": "many", "unique_key": "b"}]`)).IDs
		require.Len(t, ids, 3)
		assert.Equal(t, ids[0], ids[2])
		assert.Equal(t, queue.ReasonDependency, answer[explain.Answer](t, s.call(t, access.Viewer, "GET /v1/jobs/"+ids[1]+"/why", "")).Reason)
		assert.JSONEq(t, `{"ids": []}`, s.call(t, access.Producer, "POST /v1/jobs", `[]`).body)

		listed := func(query string) (found []string) {
			for _, job := range answer[api.JobList](t, s.call(t, access.Viewer, "GET /v1/jobs?"+query, "")).Jobs {
				found = append(found, job.ID)
			}
			return found
		}
		assert.Equal(t, []string{ids[1], ids[0], id}, listed(""))
		assert.Equal(t, []string{ids[1]}, listed("group=acme&state=Waiting"))
		assert.Equal(t, []string{ids[0]}, listed("queue=mail&limit=1"))
		assert.Equal(t, []string{id}, listed("queue=&state=&kind=&group=&limit=&before="+ids[0]))
	})

	t.Run("refuses bad input whole, and says why", func(t *testing.T) {
		for body, want := range map[string]struct {
			status int
			says   string
		}{
			`{"kind": "bad"`:                                     {400, "not valid JSON"},
			"{\"kind\": \"bad\xff\"}":                            {400, "not UTF-8"},
			`{"kind": "bad", "group": "acme"}`:                   {422, "did you mean group_key"},
			`{"kind": "bad", "runAt": "soon"}`:                   {422, "did you mean run_at"},
			`{"kind": "bad", "timeout": 30}`:                     {422, "with a unit"},
			`{"payload": 1}`:                                     {422, "no kind"},
			`7`:                                                  {422, "cannot be a JSON number"},
			`{"kind": "bad", "prority": 1}`:                      {422, "prority"},
			`{"kind": "bad", "payload": "\u0000"}`:               {422, "Unicode"},
			`{"kind": "bad", "after": ["99999"]}`:                {422, "unknown job"},
			`{"kind": "bad", "after": ["x"]}`:                    {422, "id"},
			`[{"kind": "bad"}, {"timeout": "soon"}]`:             {422, "index 1"},
			`[{"kind": "bad"}, {"kind": "bad", "queue": "a b"}]`: {422, "index 1: a queue's name"},
			`{"kind": "bad", "payload": "` + strings.Repeat("x", 1<<20) + `"}`:    {422, "1 MiB"},
			`[` + strings.Repeat(`{"kind": "bad"},`, 10_000) + `{"kind": "bad"}]`: {413, "10000 jobs"},
			strings.Repeat(" ", 16<<20+1):                                         {413, "too large"},
		} {
			assertProblem(t, s.call(t, access.Producer, "POST /v1/jobs", body), want.status, want.says)
		}
		assert.Zero(t, count("bad"))
		for call, status := range map[string]int{
			"GET /v1/jobs/99999": 404, "GET /v1/jobs/0": 404, "GET /v1/jobs/x": 404, "GET /v1/jobs/99999/why": 404, "POST /v1/jobs/99999/retry": 404,
			"GET /v1/queues/nope": 404, "POST /v1/queues/nope/pause": 404, "POST /v1/queues/mail/schedules/nope/run": 404, "GET /v1/nope": 404, "DELETE /v1/jobs/1": 405,
			"GET /v1/jobs?state=nope": 422, "GET /v1/jobs?sate=dead": 422, "GET /v1/jobs?limit=0": 422, "GET /v1/jobs?before=x": 422, "GET /v1/jobs?kind=%00": 422,
			"GET /v1/jobs/1?wait=1h": 422, "GET /v1/jobs/1?wait=soon": 422,
		} {
			t.Log(call)
			assertProblem(t, s.call(t, access.Admin, call, ""), status, "")
		}
		for query, detail := range map[string]string{
			"sate=dead": "query.sate: unknown", "limit=0": "query.limit: expected", "state=nope": "done, dead or cancelled",
		} {
			assert.Regexp(t, `"detail":"[^"]*`+detail, s.call(t, access.Admin, "GET /v1/jobs?"+query, "").body)
		}
	})

	t.Run("adds nothing for a repeated key", func(t *testing.T) {
		const body = `[{"kind": "once"}, {"kind": "once"}]`
		replies := make([]reply, 8)
		var racing sync.WaitGroup
		for i := range replies {
			racing.Go(func() { replies[i] = s.call(t, access.Producer, "POST /v1/jobs", body, "Idempotency-Key", "k1") })
		}
		racing.Wait()
		for _, r := range replies {
			assert.Equal(t, answer[api.Enqueued](t, replies[0]), answer[api.Enqueued](t, r))
		}
		assertProblem(t, s.call(t, access.Producer, "POST /v1/jobs", `{"kind": "once"}`, "Idempotency-Key", "k1"), 422, "used for other jobs")
		assert.Equal(t, 2, count("once"))

		assertProblem(t, s.call(t, access.Producer, "POST /v1/jobs", `{"kind": "once", "queue": "?"}`, "Idempotency-Key", "k2"), 422, "name")
		answer[api.Enqueued](t, s.call(t, access.Producer, "POST /v1/jobs", `{"kind": "once"}`, "Idempotency-Key", "k2"))

		s.Exec(t, `UPDATE canaryq.idempotency_keys SET used_at = now() - interval '25 hours' WHERE key = 'k1'`)
		_, err := admin.ForgetOldKeys(t.Context(), s.owner)
		require.NoError(t, err)
		assert.Equal(t, "k2", testenv.Scalar[string](t, s.Database, `SELECT string_agg(key, ',') FROM canaryq.idempotency_keys`))
	})

	t.Run("gives each token only its rights", func(t *testing.T) {
		id := s.enqueue(t, jobs.Request{Kind: "private", Queue: "mail", Payload: testenv.Private, UniqueKey: testenv.Private})
		s.Exec(t, `UPDATE canaryq.jobs SET state = 'dead', finished_at = now(), result = '"the answer"', progress = '"the answer"',
			errors = jsonb_build_array(jsonb_build_object('attempt', 1, 'at', now(), 'error', $1::text)) WHERE kind = 'private'`, testenv.Private)
		job := "/v1/jobs/" + id
		for call, allowed := range map[string][]access.Role{
			"GET " + job: {access.Producer, access.Viewer}, "GET " + job + "/why": {access.Producer, access.Viewer},
			"GET /v1/jobs": {access.Viewer}, "GET /v1/queues": {access.Viewer}, "GET /v1/queues/mail": {access.Viewer},
			"POST " + job + "/retry": nil, "POST " + job + "/cancel": nil, "POST /v1/queues/mail/schedules/x/run": nil,
			"POST /v1/queues/mail/pause": nil, "POST /v1/queues/mail/resume": nil, "POST /v1/queues/mail/wake": nil, "POST /v1/queues/mail/ack": nil,
		} {
			assertProblem(t, s.call(t, "", call, ""), 401, "Bearer")
			assertProblem(t, s.call(t, "", call, "", "Authorization", "Bearer "+tokens[access.Admin]+"x"), 401, "Bearer")
			for _, role := range []access.Role{access.Producer, access.Viewer} {
				r := s.call(t, role, call, "")
				assert.Equal(t, map[bool]int{true: 200, false: 403}[slices.Contains(allowed, role)], r.status, "%s: %s", role, call)
				assert.NotContains(t, r.body, testenv.Private)
				assert.Equal(t, role == access.Producer && call == "GET "+job, strings.Contains(r.body, "the answer"), "%s: %s", role, call)
			}
		}
		assertProblem(t, s.call(t, access.Viewer, "POST /v1/jobs", `{"kind": "x"}`), 403, "may not enqueue")
		assert.Contains(t, s.call(t, access.Admin, "GET "+job+"/why", "").body, testenv.Private)

		assertProblem(t, s.call(t, access.Admin, "POST "+job+"/cancel", ""), 409, "is dead")
		assert.JSONEq(t, `{"retried": 1}`, s.call(t, access.Admin, "POST "+job+"/retry", "").body)
		assert.JSONEq(t, `{"cancelled": 1}`, s.call(t, access.Admin, "POST "+job+"/cancel", "").body)
		assert.Equal(t, jobs.Cancelled, s.stateOf(t, id))
		assert.Contains(t, s.log.String(), "msg=retried token=admin jobs=1 queue=mail")
		assert.Contains(t, s.log.String(), "msg=enqueued token=producer")
	})

	t.Run("waits for a result, up to a limit of waits", func(t *testing.T) {
		id := s.enqueue(t, jobs.Request{Kind: "slow"})
		assert.Equal(t, jobs.Ready, answer[admin.Record](t, s.call(t, access.Producer, "GET /v1/jobs/"+id+"?wait=50ms", "")).State)

		var refused, answered atomic.Int32
		var waiting sync.WaitGroup
		for range maxWaits + 1 {
			waiting.Go(func() {
				if r := s.call(t, access.Producer, "GET /v1/jobs/"+id+"?wait=0.002d", ""); r.status == http.StatusTooManyRequests {
					refused.Add(1)
				} else if strings.Contains(r.body, `"result":{"n":12345678901234567890}`) {
					answered.Add(1)
				}
			})
		}
		testenv.Eventually(t, "a wait is refused", func() bool { return refused.Load() > 0 })
		finish(id)
		waiting.Wait()
		assert.Equal(t, []int32{1, maxWaits}, []int32{refused.Load(), answered.Load()})
	})

	t.Run("ends waits when it stops", func(t *testing.T) {
		other, stop := s.serve(t, server.Config{})
		id := s.enqueue(t, jobs.Request{Kind: "slow"})
		var waiting sync.WaitGroup
		waiting.Go(func() {
			assert.Contains(t, s.call(t, access.Producer, "GET "+other.LocalURL()+"/v1/jobs/"+id+"?wait=5m", "").body, `"state":"ready"`)
		})
		testenv.Eventually(t, "the wait has begun", func() bool { return other.Waits() == 1 })
		stop()
		waiting.Wait()
	})

	t.Run("describes queues, and needs Temporal only to wake one", func(t *testing.T) {
		assert.Equal(t, queue.NoWorker, answer[api.Queue](t, s.call(t, access.Viewer, "GET /v1/queues/mail", "")).State)
		assert.Len(t, answer[[]explain.Overview](t, s.call(t, access.Viewer, "GET /v1/queues", "")), 3)
		for _, order := range []string{"pause", "resume"} {
			answer[queue.Status](t, s.call(t, access.Admin, "POST /v1/queues/mail/"+order, ""))
			settings, err := queues.Read(t.Context(), s.owner, "mail")
			require.NoError(t, err)
			assert.Equal(t, order == "pause", settings.Paused, order)
		}
		assertProblem(t, s.call(t, access.Admin, "POST /v1/queues/mail/ack", ""), 409, "incident")
		assertProblem(t, s.call(t, access.Admin, "POST /v1/queues/mail/wake", ""), 503, "Temporal")
	})

	t.Run("describes every key that a job takes", func(t *testing.T) {
		type description struct {
			Paths      map[string]json.RawMessage
			Components struct {
				Schemas map[string]struct{ Properties map[string]json.RawMessage }
			}
		}
		spec := answer[description](t, s.call(t, "", "GET /openapi.json", ""))
		assert.Contains(t, spec.Paths, "/v1/queues/{name}/ack")
		keys := testenv.Scalar[[]string](t, s.Database,
			`SELECT ARRAY(SELECT jsonb_object_keys(to_jsonb(jsonb_populate_record(NULL::canaryq.request, '{}')) - 'id'))`)
		assert.ElementsMatch(t, keys, slices.Collect(maps.Keys(spec.Components.Schemas["NewJob"].Properties)))
		assert.Contains(t, string(spec.Components.Schemas["NewJob"].Properties["timeout"]), `"type":"string"`)
	})

	t.Run("refuses what does not apply to a table of the user's", func(t *testing.T) {
		s.adopt(t, "invoices", false)
		s.adopt(t, "legacy", true)
		for _, call := range []string{"GET /v1/jobs", "GET /v1/jobs/1", "POST /v1/jobs/1/retry", "POST /v1/jobs/1/cancel"} {
			assertProblem(t, s.call(t, access.Admin, call+"?queue=legacy", ""), 409, "only watches")
		}
		assertProblem(t, s.call(t, access.Admin, "POST /v1/jobs/1/cancel?queue=invoices", ""), 409, "cancel does not apply")
		assertProblem(t, s.call(t, access.Admin, "POST /v1/jobs/1/retry?queue=invoices", ""), 404, "only in public.invoices")
		assertProblem(t, s.call(t, access.Admin, "GET /v1/jobs/1?queue=invoices&wait=1s", ""), 409, "wait does not apply")
		assert.Contains(t, s.call(t, access.Admin, "GET /confirm?all=cancel&queue=invoices", "").body, "Nothing to cancel")
	})

	t.Run("warns when a policy may hide finished jobs", func(t *testing.T) {
		assert.Empty(t, answer[api.JobList](t, s.call(t, access.Viewer, "GET /v1/jobs", "")).Warning)
		s.Exec(t, `ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY recent ON canaryq.jobs USING (state <> 'done')`)
		list := answer[api.JobList](t, s.call(t, access.Viewer, "GET /v1/jobs?state=done", ""))
		assert.Empty(t, list.Jobs)
		assert.Contains(t, list.Warning, "recent")
	})
}
