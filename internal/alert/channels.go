package alert

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/canaryq/canaryq/internal/xslices"
)

// Config is the alert settings as they were typed. The fields are strings so that
// [New] does all the parsing, with errors that quote no secret.
type Config struct {
	WebhookURL       string `envconfig:"CANARYQ_ALERT_WEBHOOK_URL"`
	WebhookSecret    string `envconfig:"CANARYQ_ALERT_WEBHOOK_SECRET"`
	SlackURL         string `envconfig:"CANARYQ_ALERT_SLACK_URL"`
	PagerDutyKey     string `envconfig:"CANARYQ_ALERT_PAGERDUTY_KEY"`
	PagerDutyURL     string `envconfig:"CANARYQ_ALERT_PAGERDUTY_URL"`
	AlertmanagerURL  string `envconfig:"CANARYQ_ALERT_ALERTMANAGER_URL"`
	SMTPURL          string `envconfig:"CANARYQ_ALERT_SMTP_URL"`
	EmailFrom        string `envconfig:"CANARYQ_ALERT_EMAIL_FROM"`
	EmailTo          string `envconfig:"CANARYQ_ALERT_EMAIL_TO"`
	Escalation       string `envconfig:"CANARYQ_ESCALATION"`
	EscalationRepeat string `envconfig:"CANARYQ_ESCALATION_REPEAT"`
	HeartbeatURL     string `envconfig:"CANARYQ_HEARTBEAT_URL"`
}

// A Name is what CANARYQ_ESCALATION calls a channel. A second Alertmanager is alertmanager-2, and so on.
type Name string

// The channels besides [Log].
const (
	Alertmanager Name = "alertmanager" // Prometheus Alertmanager's API v2.
	Email        Name = "email"        // Plain text through an SMTP server.
	PagerDuty    Name = "pagerduty"    // The Events API v2.
	Slack        Name = "slack"        // An incoming webhook.
	Webhook      Name = "webhook"      // JSON, as the Standard Webhooks specification describes.
)

// service is the name without its number.
func (n Name) service() Name {
	service, _, _ := strings.Cut(string(n), "-")
	return Name(service)
}

// keepsOpen reports whether the service holds an alert until it is resolved.
func (n Name) keepsOpen() bool { return n.service() == Alertmanager || n == PagerDuty || n == Webhook }

// forgets reports whether the service drops an alert unless it is sent again.
func (n Name) forgets() bool { return n.service() == Alertmanager }

// A channel is configured if any of its settings is set, right or wrong.
type channel struct {
	name     Name
	open     func(*reader, Config) Notifier // Nil if it stands for several.
	variable string                         // The setting that turns it on, and the first of settings.
	settings []*string
}

// channels are in the order of their names.
func (c *Config) channels() []channel {
	return []channel{
		{Alertmanager, nil, "CANARYQ_ALERT_ALERTMANAGER_URL", []*string{&c.AlertmanagerURL}},
		{Email, openEmail, "CANARYQ_ALERT_SMTP_URL", []*string{&c.SMTPURL, &c.EmailFrom, &c.EmailTo}},
		{PagerDuty, openPagerDuty, "CANARYQ_ALERT_PAGERDUTY_KEY", []*string{&c.PagerDutyKey, &c.PagerDutyURL}},
		{Slack, openSlack, "CANARYQ_ALERT_SLACK_URL", []*string{&c.SlackURL}},
		{Webhook, openWebhook, "CANARYQ_ALERT_WEBHOOK_URL", []*string{&c.WebhookURL, &c.WebhookSecret}},
	}
}

// configured lists the channels that have settings.
func (c *Config) configured() (found []channel) {
	for _, channel := range c.channels() {
		switch {
		case channel.digest() == "":
		case channel.name == Alertmanager:
			found = append(found, alertmanagers(channel)...)
		default:
			found = append(found, channel)
		}
	}
	return found
}

// digest identifies the channel's settings, and is empty if it has none. See [Destination].
func (c channel) digest() string {
	values := strings.Join(xslices.Map(c.settings, func(setting *string) string { return *setting }), "\n")
	if strings.TrimSpace(values) == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(values))
	return hex.EncodeToString(sum[:2])
}
