package alert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

type webhookPost struct {
	Status, Summary, Fix string
	Test                 bool
}

func webhookService(t *testing.T) *service[webhookPost] {
	verifier, err := standardwebhooks.NewWebhook(signingKey)
	require.NoError(t, err)
	return newService(t, func(r received[webhookPost]) bool {
		return len(r.raw) < 20_000 && !strings.Contains(r.header.Get("webhook-id"), ".") && verifier.Verify(r.raw, r.header) == nil
	})
}

func TestWebhookIsSignedAndComplete(t *testing.T) {
	t.Parallel()
	hook, m := webhookService(t), firing()
	reminder := m
	reminder.Sequence++
	send(t, newSet(t, httpChannels(hook.url)), Webhook, m, m, reminder, resolved(m), oversized())

	got := hook.all()
	assert.JSONEq(t, fmt.Sprintf(`{
		"status": "firing", "state": "blind", "incident": "mail-1", "queue": "mail", "cause": "jobs_hidden",
		"summary": %q, "fix": %q, "tier": 1, "severity": "critical", "role": "app", "table": "canaryq.jobs",
		"worker": "host-1", "counts": {"due": 9, "running": 0, "hidden": 7}, "since": %q
	}`, m.Verdict.Summary, m.Verdict.Fix, m.OpenedAt.Format(time.RFC3339)), string(got[0].raw))
	assert.Equal(t, webhookPost{Status: "resolved", Summary: "Sight is proven again."}, got[3].body)

	id := func(i int) string { return got[i].header.Get("webhook-id") }
	assert.Equal(t, id(0), id(1), "a retry")
	assert.NotEqual(t, id(0), id(2), "a reminder")
	assert.NotEqual(t, id(0), id(3), "the resolution")
}

func TestWebhookWithoutSecretIsUnsigned(t *testing.T) {
	t.Parallel()
	hook := newService(t, func(r received[webhookPost]) bool { return r.header.Get("webhook-signature") == "" })
	send(t, newSet(t, Config{WebhookURL: hook.url}), Webhook, firing())
	assert.Len(t, hook.all(), 1)
}

type slackPost struct{ Text string }

func slackService(t *testing.T) *service[slackPost] {
	return newService(t, func(r received[slackPost]) bool {
		return r.body.Text != "" && len(r.body.Text) <= 4000 && !strings.ContainsAny(r.body.Text, "<>")
	})
}

func TestSlackKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	chat := slackService(t)
	send(t, newSet(t, httpChannels(chat.url)), Slack, firing(), resolved(firing()), oversized())

	got := chat.all()
	for _, want := range []string{"queue mail is blind", "&lt;!channel&gt; &amp; co", "\nALTER ROLE app BYPASSRLS;\n", "Role: app", "Table: canaryq.jobs"} {
		assert.Contains(t, got[0].body.Text, want)
	}
	assert.Contains(t, string(got[0].raw), `"mrkdwn":false`)
	assert.Contains(t, got[1].body.Text, "Resolved")
	assert.NotContains(t, got[1].body.Text, "ALTER ROLE")
}

type pagerDutyPost struct {
	Key     string `json:"routing_key"`
	Action  string `json:"event_action"`
	Dedup   string `json:"dedup_key"`
	Payload struct{ Summary, Source, Severity string }
}

func pagerDutyService(t *testing.T) *service[pagerDutyPost] {
	return newService(t, func(r received[pagerDutyPost]) bool {
		e, p := r.body, r.body.Payload
		trigger := e.Action == "trigger" && p.Summary != "" && len(p.Summary) <= 1024 && p.Source != "" &&
			slices.Contains([]string{"critical", "error", "warning", "info"}, p.Severity)
		return len(r.raw) <= 512_000 && e.Key == routingKey && e.Dedup != "" && len(e.Dedup) <= 255 && (trigger || e.Action == "resolve")
	})
}

func TestPagerDutyTakesEachSortOfMessage(t *testing.T) {
	t.Parallel()
	pager, warning := pagerDutyService(t), firing()
	warning.Verdict = queue.Verdict{State: queue.Unverified}
	send(t, newSet(t, httpChannels(pager.url)), PagerDuty, warning, firing(), resolved(firing()), oversized(), resolved(oversized()))

	var events []string
	got := pager.all()
	for _, r := range got[:3] {
		events = append(events, r.body.Action+" "+r.body.Dedup+" "+r.body.Payload.Severity)
	}
	assert.Equal(t, []string{"trigger mail-1 warning", "trigger mail-1 critical", "resolve mail-1 "}, events)
	assert.Equal(t, got[3].body.Dedup, got[4].body.Dedup)
}

type activeAlert struct {
	Labels, Annotations map[string]string
	EndsAt              time.Time
}

func activeAlerts(t *testing.T, base string) []activeAlert {
	t.Helper()
	resp, err := http.Get(base + "/api/v2/alerts")
	require.NoError(t, err)
	defer resp.Body.Close()
	var alerts []activeAlert
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&alerts))
	return alerts
}

func TestRealAlertmanagerFiresAndResolves(t *testing.T) {
	t.Parallel()
	base := testenv.Alertmanager(t)
	set, m := newSet(t, Config{AlertmanagerURL: base + "/"}), firing()
	warning := m
	warning.Verdict = queue.Verdict{State: queue.Unverified, Cause: queue.CensusUnavailable}
	m.Tier, m.AckedBy, m.Severities = 2, "ops", []Severity{severityWarning, severityCritical}

	send(t, set, Alertmanager, warning)
	require.Equal(t, "warning", activeAlerts(t, base)[0].Labels["severity"])
	send(t, set, Alertmanager, m)
	alerts := activeAlerts(t, base)
	require.Len(t, alerts, 1, "the alert under the old severity is resolved")
	assert.Equal(t, map[string]string{"alertname": "CanaryqIncident", "queue": "mail", "incident": "mail-1", "severity": "critical"}, alerts[0].Labels)
	assert.Equal(t, "blind", alerts[0].Annotations["state"])
	assert.Equal(t, m.Verdict.Fix, alerts[0].Annotations["fix"])
	assert.Greater(t, time.Until(alerts[0].EndsAt), 23*time.Hour)

	send(t, newSet(t, Config{AlertmanagerURL: base + "/api/v2/alerts"}), Alertmanager, resolved(m))
	assert.Empty(t, activeAlerts(t, base))

	send(t, set, Alertmanager, oversized(), resolved(oversized()))
	assert.Equal(t, []TestResult{{Channel: Alertmanager, OK: true}}, set.Test(t.Context(), "mail"))
	assert.Empty(t, activeAlerts(t, base))
}

func TestLogIsTheChannelOfLastResort(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	set, err := New(Config{}, slog.New(slog.NewTextHandler(&out, nil)))
	require.NoError(t, err)
	send(t, set, Log, firing(), resolved(firing()))
	assert.Regexp(t, `level=ERROR msg="alert firing".* state=blind .*BYPASSRLS.* role=app table=canaryq.jobs.*\n.*level=INFO msg="alert resolved"`, out.String())
}

func TestTestAlertReportsEachChannelAndLeavesNothingOpen(t *testing.T) {
	t.Parallel()
	hook, chat, pager := webhookService(t), slackService(t), pagerDutyService(t)
	results := newSet(t, Config{
		WebhookURL: hook.url, WebhookSecret: signingKey, SlackURL: chat.url, PagerDutyURL: pager.url, PagerDutyKey: routingKey,
		AlertmanagerURL: answering(500, "", "")(t),
	}).Test(t.Context(), "mail")

	require.Equal(t, []TestResult{
		{Channel: Alertmanager, Error: "the server answered 500 Internal Server Error"},
		{Channel: PagerDuty, OK: true}, {Channel: Slack, OK: true}, {Channel: Webhook, OK: true},
	}, results)
	require.Len(t, chat.all(), 1)
	assert.Contains(t, chat.all()[0].body.Text, "test alert")
	require.Len(t, pager.all(), 2)
	assert.Equal(t, "info", pager.all()[0].body.Payload.Severity)
	assert.Equal(t, "resolve", pager.all()[1].body.Action)
	require.Len(t, hook.all(), 2)
	assert.True(t, hook.all()[0].body.Test)
	assert.Equal(t, "resolved", hook.all()[1].body.Status)
}
