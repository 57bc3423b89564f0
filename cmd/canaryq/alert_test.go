package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
)

func TestAlertTestReportsEachChannel(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /hook", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(mux)
	defer server.Close()
	env := testenv.Env{"CANARYQ_ALERT_WEBHOOK_URL": server.URL + "/hook"}

	assert.Equal(t, testenv.Result{Stdout: "webhook  delivered\n"}, testenv.Run(t, env, "alert", "test"))

	env["CANARYQ_ALERT_SLACK_URL"] = server.URL + "/gone"
	result := testenv.Run(t, env, "alert", "test", "--json")
	assert.Equal(t, 1, result.Code)
	assert.JSONEq(t, `[
		{"channel": "slack", "ok": false, "error": "permanent failure: the server answered 404 Not Found; check the channel's URL and key"},
		{"channel": "webhook", "ok": true}
	]`, result.Stdout)
}

func TestAlertTestNeedsAWorkingChannel(t *testing.T) {
	t.Parallel()
	result := testenv.Run(t, nil, "alert", "test")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "no alert channel is configured")

	result = testenv.Run(t, testenv.Env{"CANARYQ_ALERT_SLACK_URL": "hunter2", "CANARYQ_ESCALATION": "0s:email"}, "alert", "test")
	assert.Equal(t, 1, result.Code)
	assert.Regexp(t, "^canaryq: CANARYQ_ALERT_SLACK_URL .*; CANARYQ_ESCALATION .*\n$", result.Stderr)
	assert.NotContains(t, result.Stderr, "hunter2")
}
