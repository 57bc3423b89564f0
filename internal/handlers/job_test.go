package handlers

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func TestEachLifeHasItsOwnWebhookID(t *testing.T) {
	t.Parallel()
	id := func(life string, attempt int) string {
		return jobs.Job{Queue: "q", ID: "7", Life: life, Attempt: attempt}.IdempotencyKey()
	}
	assert.Equal(t, id("a", 1), id("a", 2))
	assert.NotEqual(t, id("a", 1), id("b", 1))
	assert.Equal(t, "job_fb4c394fa2f7df9a50469d4c61e11879", id("a", 1), "a job in flight keeps it across an upgrade")
}

func TestALargePayloadArrivesWholeSignedAndOnOneLine(t *testing.T) {
	t.Parallel()
	for _, gap := range []string{" ", "\n"} {
		job := jobs.Job{Kind: `"payload":null`, Payload: json.RawMessage(`{"a":` + gap + `"` + strings.Repeat("é<", largePayload) + `"}`)}
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			verifier, _ := webhooks.NewWebhook(secret)
			assert.NoError(t, verifier.Verify(body, r.Header))
			assert.EqualValues(t, len(body), r.ContentLength)
			var got jobs.Job
			assert.NoError(t, json.Unmarshal(body, &got))
			assert.Equal(t, job.Kind, got.Kind)
			assert.JSONEq(t, string(job.Payload), string(got.Payload))
		}))
		require.NoError(t, jobstest.RunJob(t.Context(), post(t, server.URL), job).Err)
		server.Close()
		require.NoError(t, jobstest.RunJob(t.Context(), Command(`test "$(wc -l)" -eq 1`, ""), job).Err)
	}
}

func TestALargePayloadThatIsNotJSONIsNotSent(t *testing.T) {
	t.Parallel()
	long := `"` + strings.Repeat("x", largePayload) + `"`
	for _, payload := range []string{long + `,"kind":"forged"`, long[1:], "[" + long} {
		_, err := encode(jobs.Job{Payload: json.RawMessage(payload)}, "")
		assert.Error(t, err)
	}
}

func TestAURLsPasswordIsSentAndAWrongSchemeIsNamed(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "p@ss" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	assert.NoError(t, jobstest.Run(t.Context(), post(t, strings.Replace(server.URL, "//", "//me:p%40ss@", 1)), 1).Err)
	assert.ErrorIs(t, jobstest.Run(t.Context(), post(t, strings.Replace(server.URL, "http:", "https:", 1)), 1).Err, http.ErrSchemeMismatch)
}

func TestAReplyThatAsksForARestCostsNoAttempt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status     int
		retryAfter string
		want       jobstest.Outcome
		delay      time.Duration
	}{
		{429, "", jobstest.HeldBack, 0}, {429, "7", jobstest.HeldBack, 7 * time.Second},
		{503, "7", jobstest.HeldBack, 7 * time.Second}, {500, "7", jobstest.Retried, 7 * time.Second},
	} {
		err := judgeReply(&http.Response{StatusCode: c.status, Header: http.Header{"Retry-After": {c.retryAfter}}}, nil)
		result := jobstest.Run(t.Context(), func(context.Context, jobs.Job) error { return err }, 1)
		assert.Equal(t, jobstest.Result{Outcome: c.want, Err: err, Delay: c.delay}, result)
	}
}
