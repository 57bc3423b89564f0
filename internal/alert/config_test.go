package alert

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const nowhere = "http://127.0.0.1:1/" + secret

func TestPolicy(t *testing.T) {
	t.Parallel()
	const repeat = 30 * time.Minute
	for name, tc := range map[string]struct {
		config  Config
		want    Policy
		logOnly bool
	}{
		"nothing set": {
			config: Config{SlackURL: " ", Escalation: " , "}, logOnly: true,
			want: Policy{Tiers: []Tier{{0, []Name{Log}}}, Repeat: repeat},
		},
		"every channel at once": {
			config: Config{SlackURL: " " + nowhere + "\r\n", AlertmanagerURL: nowhere, EscalationRepeat: "0"},
			want:   Policy{Tiers: []Tier{{0, []Name{Alertmanager, Slack}}}},
		},
		"as people type it": {
			config: Config{
				SlackURL: nowhere, WebhookURL: nowhere, EscalationRepeat: " 1H ",
				Escalation: " 5M : Webhook,0:SLACK,, 300s:log, 0s:slack, 1h:slack,\r\n",
			},
			want: Policy{Tiers: []Tier{{0, []Name{Slack}}, {5 * time.Minute, []Name{Webhook, Log}}, {time.Hour, []Name{Slack}}}, Repeat: time.Hour},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			set := newSet(t, tc.config)
			policy := set.Policy()
			policy.Destinations = nil
			assert.Equal(t, tc.want, policy)
			assert.Equal(t, tc.logOnly, set.LogOnly())
		})
	}
}

func TestChannelInNoTierGetsAWarning(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	set, err := New(Config{SlackURL: nowhere, Escalation: "0s:log"}, slog.New(slog.NewTextHandler(&out, nil)))
	require.NoError(t, err)
	assert.True(t, set.LogOnly())
	assert.Regexp(t, "WARN.*CANARYQ_ESCALATION.*channel=slack", out.String())
}

func TestEachMistakeGetsOneLine(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		config Config
		want   []string
	}{
		"no scheme":            {Config{SlackURL: "127.0.0.1/" + secret, Escalation: "0s:slack"}, []string{"CANARYQ_ALERT_SLACK_URL must"}},
		"unparsable":           {Config{AlertmanagerURL: "http://" + secret + ":x"}, []string{"CANARYQ_ALERT_ALERTMANAGER_URL must"}},
		"heartbeat":            {Config{HeartbeatURL: secret}, []string{"CANARYQ_HEARTBEAT_URL must"}},
		"secret alone":         {Config{WebhookSecret: signingKey}, []string{"CANARYQ_ALERT_WEBHOOK_URL must"}},
		"secret not base64":    {Config{WebhookURL: nowhere, WebhookSecret: secret + "!"}, []string{"openssl rand"}},
		"no routing key":       {Config{PagerDutyURL: nowhere}, []string{"CANARYQ_ALERT_PAGERDUTY_KEY must"}},
		"URL as routing key":   {Config{PagerDutyKey: nowhere, PagerDutyURL: nowhere}, []string{"CANARYQ_ALERT_PAGERDUTY_KEY must"}},
		"half an email":        {Config{EmailTo: secret}, []string{"SMTP_URL must", "EMAIL_FROM must", "EMAIL_TO must"}},
		"unconfigured channel": {Config{Escalation: "0s:pagerduty,1m:pagerduty"}, []string{"set CANARYQ_ALERT_PAGERDUTY_KEY"}},
		"unknown channel":      {Config{Escalation: "0s:slak"}, []string{`"slak", which is no channel`}},
		"malformed tiers":      {Config{Escalation: "log,5:log,-1s:log,0s:" + nowhere}, []string{"entry 1", "entry 2", "entry 3", "entry 4"}},
		"repeat too short":     {Config{EscalationRepeat: "1ms"}, []string{"CANARYQ_ESCALATION_REPEAT must"}},
		"repeat with no unit":  {Config{EscalationRepeat: "30"}, []string{"CANARYQ_ESCALATION_REPEAT must"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := New(tc.config, slog.New(slog.DiscardHandler))
			require.Error(t, err)
			lines := strings.Split(err.Error(), "\n")
			require.Len(t, lines, len(tc.want))
			for i, want := range tc.want {
				assert.Contains(t, lines[i], want)
			}
			assertNoSecret(t, err)
		})
	}
}
