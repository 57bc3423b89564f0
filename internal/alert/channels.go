package alert

import (
	"log/slog"
	"strings"
)

// Config is the alert settings as they were typed. The fields are strings so
// that [New] judges them: envconfig's errors would quote a secret.
type Config struct {
	WebhookURL       string
	WebhookSecret    string
	SlackURL         string
	PagerDutyKey     string
	PagerDutyURL     string
	AlertmanagerURL  string
	SMTPURL          string
	EmailFrom        string
	EmailTo          string
	Escalation       string
	EscalationRepeat string
	HeartbeatURL     string
}

func (c Config) trimmed() Config {
	for _, field := range []*string{
		&c.WebhookURL, &c.WebhookSecret, &c.SlackURL, &c.PagerDutyKey, &c.PagerDutyURL,
		&c.AlertmanagerURL, &c.SMTPURL, &c.EmailFrom, &c.EmailTo, &c.HeartbeatURL,
	} {
		*field = strings.TrimSpace(*field)
	}
	return c
}

// A Name is what CANARYQ_ESCALATION calls a channel.
type Name string

// The channels. Log needs no setting and is always there.
const (
	Log          Name = "log"
	Webhook      Name = "webhook"
	Slack        Name = "slack"
	PagerDuty    Name = "pagerduty"
	Alertmanager Name = "alertmanager"
	Email        Name = "email"
)

// A channel is how one is made from the settings.
type channel struct {
	setting string // The one that turns it on.
	// values are all of its settings. It is configured if any is set, right or wrong.
	values func(Config) []string
	open   func(*reader, Config, *slog.Logger) Notifier
}

var channels = map[Name]channel{
	Webhook: {
		"CANARYQ_ALERT_WEBHOOK_URL", func(c Config) []string { return []string{c.WebhookURL, c.WebhookSecret} },
		func(r *reader, c Config, _ *slog.Logger) Notifier { return r.webhook(c) },
	},
	Slack: {
		"CANARYQ_ALERT_SLACK_URL", func(c Config) []string { return []string{c.SlackURL} },
		func(r *reader, c Config, _ *slog.Logger) Notifier {
			return slack{url: r.httpURL("CANARYQ_ALERT_SLACK_URL", c.SlackURL).String()}
		},
	},
	PagerDuty: {
		"CANARYQ_ALERT_PAGERDUTY_KEY", func(c Config) []string { return []string{c.PagerDutyKey, c.PagerDutyURL} },
		func(r *reader, c Config, _ *slog.Logger) Notifier { return r.pagerDuty(c) },
	},
	Alertmanager: {
		"CANARYQ_ALERT_ALERTMANAGER_URL", func(c Config) []string { return []string{c.AlertmanagerURL} },
		func(r *reader, c Config, _ *slog.Logger) Notifier {
			return newAlertmanager(*r.httpURL("CANARYQ_ALERT_ALERTMANAGER_URL", c.AlertmanagerURL))
		},
	},
	Email: {
		"CANARYQ_ALERT_SMTP_URL", func(c Config) []string { return []string{c.SMTPURL, c.EmailFrom, c.EmailTo} },
		func(r *reader, c Config, logger *slog.Logger) Notifier { return r.email(c, logger) },
	},
}
