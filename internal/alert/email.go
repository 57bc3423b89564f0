package alert

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	netmail "net/mail"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"
)

type email struct {
	server *url.URL
	from   *netmail.Address
	to     []*netmail.Address
	logger *slog.Logger
}

func openEmail(r *reader, c Config) Notifier {
	server, ok := parseSMTPURL(c.SMTPURL)
	if !ok {
		r.mistake("CANARYQ_ALERT_SMTP_URL must be set to smtp[s]://[USER:PASSWORD@]HOST[:PORT][?tls=off], " +
			"with the password percent-encoded")
	}
	from, err := netmail.ParseAddress(c.EmailFrom)
	if err != nil {
		r.mistake("CANARYQ_ALERT_EMAIL_FROM must be set to one email address")
	}
	to, err := netmail.ParseAddressList(c.EmailTo)
	if err != nil || len(to) == 0 {
		r.mistake("CANARYQ_ALERT_EMAIL_TO must be set to email addresses with commas between them")
	}
	return email{server: server, from: from, to: to, logger: r.logger}
}

// parseSMTPURL refuses a path or a fragment, which is what becomes of a password
// with a bare "/" or "#": the rest would be taken for the server's address.
func parseSMTPURL(value string) (*url.URL, bool) {
	u, ok := parseURL(value, "smtp", "smtps")
	u.Host = strings.ToLower(u.Host)
	u.RawQuery = strings.ToLower(u.RawQuery)
	if u.Port() == "465" && u.RawQuery == "" { // RFC 8314 gives this port to implicit TLS.
		u.Scheme = "smtps"
	}
	if u.User.Username() == "" {
		_, hasPassword := u.User.Password()
		u.User = nil
		ok = ok && !hasPassword
	}
	_, badPort := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
	return u, ok && badPort == nil && strings.Trim(u.Path, "/")+u.Fragment == "" &&
		(u.RawQuery == "" || u.RawQuery == "tls=off" && u.Scheme == "smtp")
}

// Notify writes to each recipient apart, so that one closed mailbox does not
// keep the alert from the others.
func (e email) Notify(ctx context.Context, m Message) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	client, err := e.client(ctx)
	if err != nil {
		return fmt.Errorf("%w: the SMTP settings are not usable", ErrPermanent)
	}
	letters := make([]*mail.Msg, len(e.to))
	for i, to := range e.to {
		letters[i] = e.compose(m, to)
	}
	sessionErr := client.DialAndSendWithContext(ctx, letters...)

	var refusals []error
	for _, letter := range slices.DeleteFunc(letters, (*mail.Msg).IsDelivered) {
		cause := sessionErr
		if letter.HasSendError() {
			cause = letter.SendError()
		}
		err := smtpError(ctx, cause)
		if !errors.Is(err, ErrPermanent) {
			return err
		}
		refusals = append(refusals, err)
	}
	switch {
	case len(refusals) == 0:
		return nil
	case len(refusals) == len(e.to):
		return refusals[0]
	case m.Test:
		return fmt.Errorf("%d of %d recipients: %w", len(refusals), len(e.to), refusals[0])
	}
	e.logger.WarnContext(ctx, "the mail server refused some recipients; check CANARYQ_ALERT_EMAIL_TO",
		"refused", len(refusals), "recipients", len(e.to))
	return nil
}

func (e email) compose(m Message, to *netmail.Address) *mail.Msg {
	letter := mail.NewMsg(mail.WithNoDefaultUserAgent())
	letter.FromMailAddress(e.from)
	letter.ToMailAddress(to)
	letter.Subject(m.title())
	// Mail readers thread an incident by this, and out-of-office replies stay away.
	letter.SetGenHeader(mail.HeaderReferences, "<"+Message{Incident: m.Incident}.id()+"@canaryq.invalid>")
	letter.SetGenHeader("Auto-Submitted", "auto-generated")
	letter.SetBodyString(mail.TypeTextPlain, m.plainText()+"\n")
	return letter
}

func (e email) client(ctx context.Context) (*mail.Client, error) {
	host := e.server.Hostname()
	options := []mail.Option{mail.WithDialContextFunc(func(context.Context, string, string) (net.Conn, error) {
		return e.dial(ctx)
	})}
	// Otherwise STARTTLS is a must.
	if e.server.Scheme == "smtps" || e.server.Query().Get("tls") == "off" || host == "localhost" || net.ParseIP(host).IsLoopback() {
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if user := e.server.User; user != nil {
		password, _ := user.Password()
		options = append(options, mail.WithUsername(user.Username()), mail.WithPassword(password),
			mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin))
	}
	return mail.NewClient(host, options...)
}

// dial ties the connection to ctx. The library heeds a context only while it
// connects, and leaves the connection open after a failed greeting or login.
func (e email) dial(ctx context.Context) (net.Conn, error) {
	dial, port := new(net.Dialer).DialContext, "587"
	if e.server.Scheme == "smtps" {
		dial, port = new(tls.Dialer).DialContext, "465"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(e.server.Hostname(), cmp.Or(e.server.Port(), port)))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn, nil
}

// smtpError keeps the reply's code and drops its text.
func smtpError(ctx context.Context, err error) error {
	var code int
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		code = reply.Code
	} else if send, ok := errors.AsType[*mail.SendError](err); ok {
		code = send.ErrorCode()
	}
	switch {
	case code >= 500:
		return fmt.Errorf("%w: the mail server answered %d; check the login and the addresses", ErrPermanent, code)
	case code >= 400:
		return fmt.Errorf("the mail server answered %d", code)
	case errors.Is(err, smtp.ErrUnencrypted):
		return fmt.Errorf("%w: a password is not sent without TLS; remove it, or tls=off", ErrPermanent)
	default:
		return fmt.Errorf("%w; check the server's port, and that it offers the TLS and login asked for", connectionError(ctx, err))
	}
}
