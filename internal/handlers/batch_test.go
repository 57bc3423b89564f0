package handlers

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func postBatch(t *testing.T, serve http.HandlerFunc) jobs.BatchHandler {
	t.Helper()
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	handler, err := HTTPBatch(server.URL, secret)
	require.NoError(t, err)
	return handler
}

// outcomesOf makes one call with three jobs. A question mark is a failure that is not known to be that job's.
func outcomesOf(t *testing.T, handler jobs.BatchHandler) string {
	t.Helper()
	batch := xslices.Map([]string{"1", "9007199254740993", "c"}, func(id string) *jobs.Delivery {
		return &jobs.Delivery{Job: jobs.Job{ID: id}, Context: t.Context()}
	})
	return strings.Join(xslices.Map(rules.CallBatch(t.Context(), handler, batch), func(err error) string {
		outcome := rules.Decide(rules.Attempt{Job: jobs.Job{MaxAttempts: 2}, Err: err}).Outcome
		if outcome.Failed() && rules.IsShared(err) {
			return "?"
		}
		return string(outcome)
	}), " ")
}

func TestNoJobIsDoneByAReplyThatMightHaveSaidOtherwise(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "reply")
	endpoint := postBatch(t, func(w http.ResponseWriter, _ *http.Request) {
		reply, _ := os.ReadFile(file)
		_, _ = w.Write(reply)
	})
	for want, replies := range map[string][]string{
		"done done done": {
			"", "OK", "[INFO] sent\n", "3", `{"ok": true, "error": null, "errors": []}`, `{"jobs": []}`, `{"jobs": null}`,
			`{"jobs": [{"id": "1", "result": {"error": "only data"}, "error": null}, {"id": "unknown", "result": 1}]}`,
			`{"jobs": [{"id": "1"}, {"id": 9007199254740993}, {"id": "c"}, {"id": "unknown", "error": "x"}]}`,
		},
		"retry dead snoozed": {
			`{"jobs": [{"id": "c", "snooze": 0}, {"id": "9007199254740993", "error": "x", "permanent": true}, {"id": "1", "error": ""}]}`,
			"\ufeff {\"Jobs\": [{\"ID\": 1, \"Error\": \"x\"},\r\n" + `{"id": 9007199254740993, "error": "x", "permanent": true}, {"id": " C", "snooze": 1}]}`,
		},
		"retry done done": {
			`{"jobs": [{"id": 1, "error": "x"}]}`, `{"jobs": [{"id": 1, "error": "x"}, {"id": 1, "result": 2}]}`,
			`{"jobs": [{"eror": "x", "id": 1}]}`, `{"jobs": [{"error": {"code": 7}, "id": 1}]}`, `{"jobs": [{"id": 1, "permanent": true}]}`,
			`{"jobs": [{"id": 1, "result": 2, "snooze": 3}]}`, `{"jobs": [{"id": 1, "snooze": -1}]}`,
		},
		"done ? ?": {
			`{"jobs": [{"id": 1}, {"id": 9007199254740992, "error": "x"}]}`, `{"jobs": [{"id": 1}, {"result": 2}]}`, `{"jobs": [{"id": 1}, "c"]}`,
		},
		"? ? ?": {
			`{`, `{"jobs": [{"id": "1", "result": 1}, {"id": "c", "err`, `{"jobs": "failed"}`, `{"jobs": {"1": {"error": "x"}}}`,
			`[{"id": "1", "error": "x"}]`, `[{"id": "1", "snooze": 0}]`, `{"error": "x"}`, `{"jobs": [{"id": 1}], "error": "x"}`,
			`{'jobs': [{'id': '1', 'error': 'x'}]}`, "starting\n" + `{"jobs": [{"id": "1", "error": "x"}]}`,
			`"{\"jobs\": [{\"id\": \"1\", \"error\": \"x\"}]}"`, `{"id": "1"}` + "\n" + `{"id": "c", "error": "x"}`,
		},
	} {
		for _, reply := range replies {
			require.NoError(t, os.WriteFile(file, []byte(reply), 0o600))
			assert.Equal(t, want, outcomesOf(t, endpoint), reply)
			assert.Equal(t, want, outcomesOf(t, CommandBatch("cat "+file)), reply)
		}
	}
	assert.Equal(t, "done done done", outcomesOf(t, CommandBatch("cat")), "the jobs may come back as they were sent")
	assert.Equal(t, "? ? ?", outcomesOf(t, CommandBatch("head -c 70000000 /dev/zero")))
	assert.Equal(t, "? ? ?", outcomesOf(t, CommandBatch("exit 65")))
}

func TestABatchsReplyIsWaitedForAndMustBeWhole(t *testing.T) {
	t.Parallel()
	for want, finish := range map[string]http.HandlerFunc{
		"? ? ?": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"retry done done": func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(replyReadLimit + 100*time.Millisecond)
			_, _ = io.WriteString(w, `{"jobs": [{"id": "1", "error": "x"}]}`)
		},
	} {
		assert.Equal(t, want, outcomesOf(t, postBatch(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			finish(w, r)
		})))
	}
	assert.Equal(t, "snoozed snoozed snoozed", outcomesOf(t, postBatch(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(snoozeHeader, "5")
	})))
}

func TestABatchIsOneSignedRequestWithoutTheJobsThatAreNotJSON(t *testing.T) {
	t.Parallel()
	ids := make(chan string, 3)
	handler := postBatch(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		verifier, _ := webhooks.NewWebhook(secret)
		assert.NoError(t, verifier.Verify(body, r.Header))
		ids <- r.Header.Get("webhook-id")
		_, _ = io.WriteString(w, strings.ReplaceAll(string(body), `"payload"`, `"result"`))
	})
	large := jobs.Job{ID: "a", Payload: json.RawMessage(`"` + strings.Repeat("x", largePayload) + `"`)}
	small := jobs.Job{ID: "b", Payload: json.RawMessage(`7`)}
	results := jobstest.RunBatchJobs(t.Context(), handler, jobs.Job{Payload: json.RawMessage(`{`)}, large, small)
	assert.Equal(t, jobstest.Dead, results[0].Outcome)
	assert.Equal(t, []json.RawMessage{large.Payload, small.Payload}, []json.RawMessage{results[1].Value, results[2].Value})

	jobstest.RunBatchJobs(t.Context(), handler, small, large)
	assert.Equal(t, large.Payload, jobstest.RunBatchJobs(t.Context(), handler, large)[0].Value)
	first := <-ids
	assert.Equal(t, first, <-ids, "the same jobs have the same id")
	assert.NotEqual(t, first, <-ids)
}

func TestACommandsStandardErrorIsTheLogOnlyOfAJobThatIsAlone(t *testing.T) {
	t.Parallel()
	handler := CommandBatch(`echo working >&2; test "$(wc -l)" -eq 1`)
	assert.Equal(t, []jobstest.Result{{Outcome: jobstest.Done}, {Outcome: jobstest.Done}},
		jobstest.RunBatchJobs(t.Context(), handler, jobs.Job{}, jobs.Job{}))
	assert.Len(t, jobstest.RunBatchJobs(t.Context(), handler, jobs.Job{})[0].Logs, 1)
}
