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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func TestOutputThatIsOneJSONValueIsTheResult(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "output")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		output, _ := os.ReadFile(file)
		_, _ = w.Write(output)
	}))
	defer server.Close()
	largest := `["` + strings.Repeat("x", jobs.MaxResult-4) + `"]`
	for _, c := range []struct {
		output, want string
		dropped      bool
	}{
		{output: "\ufeff {\r\n  \"n\": 9007199254740993\r\n}\r\n", want: `{"n":9007199254740993}`},
		{output: "42\n", want: "42"},
		{output: "[\n  " + largest[1:] + "\n", want: largest},
		{output: ""}, {output: "OK"}, {output: "{}\n{}\n"}, {output: strings.Repeat("a line of log\n", 400_000)},
		{output: `[1,` + largest[1:], dropped: true},
		{output: "[" + strings.Repeat(largest+",", 5) + "1]", dropped: true},
		{output: "\"caf\xe9\"", dropped: true},
	} {
		require.NoError(t, os.WriteFile(file, []byte(c.output), 0o600))
		for name, handler := range map[string]jobs.Handler{"HTTP": post(t, server.URL), "command": Command("cat "+file, "")} {
			result := jobstest.Run(t.Context(), handler, 0)
			assert.Equal(t, jobstest.Done, result.Outcome)
			assert.True(t, c.want == string(result.Value), "%s: %.40q", name, c.output)
			assert.Equal(t, c.dropped, result.Note != "", "%s: %.40q", name, c.output)
		}
	}
}

func TestASlowJSONReplyIsWaitedForAndOneCutOffIsReported(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		_, _ = io.WriteString(w, `{"job": `)
		_ = http.NewResponseController(w).Flush()
		if strings.Contains(string(body), "cut") {
			panic(http.ErrAbortHandler)
		}
		time.Sleep(replyReadLimit + 100*time.Millisecond)
		_, _ = w.Write(append(body, '}'))
	}))
	defer server.Close()
	job := jobs.Job{Payload: json.RawMessage(`1`), Group: "acme", Checkpoint: json.RawMessage(`2`),
		After: []jobs.Parent{{ID: "7", Result: json.RawMessage(`3`)}, {ID: "8"}}, Steps: map[string]json.RawMessage{"plan": json.RawMessage(`4`)}}
	assert.JSONEq(t, `{"job": {"id": "1", "queue": "default", "kind": "test", "attempt": 1, "payload": 1,
		"group": "acme", "checkpoint": 2, "after": [{"id": "7", "result": 3}, {"id": "8"}],
		"steps": {"plan": 4}, "idempotency_key": "job_afa9dc7cc702bffc003d9f3f7b3f3aab"}}`,
		string(jobstest.RunJob(t.Context(), post(t, server.URL), job).Value))
	cut := jobstest.Run(t.Context(), post(t, server.URL), "cut")
	assert.Equal(t, jobstest.Done, cut.Outcome)
	assert.Contains(t, cut.Note, "cut off")
}
