package alert

import (
	"cmp"
	"errors"
	"log/slog"
	"net/mail"
	"net/url"
	"slices"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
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

// A reader turns settings into channels, and collects every mistake on the way.
type reader struct{ mistakes []error }

func (r *reader) mistake(line string) {
	if !slices.ContainsFunc(r.mistakes, func(err error) bool { return err.Error() == line }) {
		r.mistakes = append(r.mistakes, errors.New(line))
	}
}

// notifiers returns each channel that has any setting, right or wrong.
func (r *reader) notifiers(c Config, logger *slog.Logger) map[Name]Notifier {
	notifiers := map[Name]Notifier{}
	if c.WebhookURL+c.WebhookSecret != "" {
		notifiers[Webhook] = r.webhook(c)
	}
	if c.SlackURL != "" {
		notifiers[Slack] = slack{url: r.httpURL(mainSettings[Slack], c.SlackURL).String()}
	}
	if c.PagerDutyKey+c.PagerDutyURL != "" {
		notifiers[PagerDuty] = r.pagerDuty(c)
	}
	if c.AlertmanagerURL != "" {
		notifiers[Alertmanager] = newAlertmanager(*r.httpURL(mainSettings[Alertmanager], c.AlertmanagerURL))
	}
	if c.SMTPURL+c.EmailFrom+c.EmailTo != "" {
		notifiers[Email] = r.email(c, logger)
	}
	return notifiers
}

func (r *reader) webhook(c Config) webhook {
	w := webhook{url: r.httpURL(mainSettings[Webhook], c.WebhookURL).String()}
	if c.WebhookSecret != "" {
		var err error
		if w.signer, err = standardwebhooks.NewWebhook(c.WebhookSecret); err != nil {
			r.mistake("CANARYQ_ALERT_WEBHOOK_SECRET must be whsec_ and a base64 key; make one with: echo whsec_$(openssl rand -base64 32)")
		}
	}
	return w
}

func (r *reader) pagerDuty(c Config) pagerDuty {
	if c.PagerDutyKey == "" || strings.Contains(c.PagerDutyKey, "://") {
		r.mistake("CANARYQ_ALERT_PAGERDUTY_KEY must be set to the key of an Events API v2 integration")
	}
	endpoint := r.httpURL("CANARYQ_ALERT_PAGERDUTY_URL", cmp.Or(c.PagerDutyURL, pagerDutyURL))
	return pagerDuty{url: endpoint.String(), routingKey: c.PagerDutyKey}
}

func (r *reader) email(c Config, logger *slog.Logger) email {
	e := email{logger: logger}
	var ok bool
	if e.server, ok = parseSMTPURL(c.SMTPURL); !ok {
		r.mistake("CANARYQ_ALERT_SMTP_URL must be set to smtp[s]://[USER:PASSWORD@]HOST[:PORT][?tls=off], with the password percent-encoded")
	}
	var err error
	if e.from, err = mail.ParseAddress(c.EmailFrom); err != nil {
		r.mistake("CANARYQ_ALERT_EMAIL_FROM must be set to one email address")
	}
	if e.to, err = mail.ParseAddressList(c.EmailTo); err != nil || len(e.to) == 0 {
		r.mistake("CANARYQ_ALERT_EMAIL_TO must be set to email addresses with commas between them")
	}
	return e
}

func (r *reader) httpURL(setting, value string) *url.URL {
	u, ok := parseURL(value, "http", "https")
	if !ok {
		r.mistake(setting + " must be set to a full URL that starts with https:// or http://")
	}
	return u
}

func parseURL(value string, schemes ...string) (*url.URL, bool) {
	u, err := url.Parse(value)
	if err != nil || u.Hostname() == "" || !slices.Contains(schemes, u.Scheme) {
		return &url.URL{}, false
	}
	return u, true
}
