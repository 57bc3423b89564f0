package alert

import (
	"errors"
	"log/slog"
	"net/mail"
	"net/url"
	"slices"
)

// A reader turns settings into channels, and collects every mistake on the way.
type reader struct{ mistakes []error }

func (r *reader) mistake(line string) {
	if !slices.ContainsFunc(r.mistakes, func(err error) bool { return err.Error() == line }) {
		r.mistakes = append(r.mistakes, errors.New(line))
	}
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
