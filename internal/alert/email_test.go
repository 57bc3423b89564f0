package alert

import (
	"bytes"
	"context"
	"errors"
	"io"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A mailbox takes mail after a login. It answers a recipient such as
// 550@example.com with that code.
type mailbox chan []byte

func (mailbox) AuthMechanisms() []string             { return []string{sasl.Plain} }
func (mailbox) Mail(string, *smtp.MailOptions) error { return nil }
func (mailbox) Reset()                               {}
func (mailbox) Logout() error                        { return nil }

func (mailbox) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if user != "app" || password != secret+"/" {
			return &smtp.SMTPError{Code: 535, Message: "wrong: " + password}
		}
		return nil
	}), nil
}

func (mailbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	if code, err := strconv.Atoi(strings.TrimSuffix(to, "@example.com")); err == nil {
		return &smtp.SMTPError{Code: code, Message: secret}
	}
	return nil
}

func (m mailbox) Data(r io.Reader) error {
	letter, err := io.ReadAll(r)
	if err == nil {
		m <- letter
	}
	return err
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func emailConfig(server net.Listener, to string) Config {
	return Config{SMTPURL: "smtp://app:" + secret + "%2F@" + server.Addr().String(), EmailFrom: "canaryq <q@example.com>", EmailTo: to}
}

func newMailbox(t *testing.T, to string) (mailbox, Config) {
	t.Helper()
	box, listener := make(mailbox, 10), listen(t)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return box, nil }))
	server.AllowInsecureAuth, server.MaxLineLength, server.MaxMessageBytes = true, 1000, 64<<10
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return box, emailConfig(listener, to)
}

func (m mailbox) read(t *testing.T) (mail.Header, string) {
	t.Helper()
	require.NotEmpty(t, m)
	letter, err := mail.ReadMessage(bytes.NewReader(<-m))
	require.NoError(t, err)
	body, err := io.ReadAll(quotedprintable.NewReader(letter.Body))
	require.NoError(t, err)
	return letter.Header, string(body)
}

func TestEmailThreadsAnIncident(t *testing.T) {
	t.Parallel()
	box, c := newMailbox(t, " ops@example.com, ")
	forged := firing()
	forged.Queue = "mail\r\nBcc: other@example.com"
	send(t, newSet(t, c), Email, firing(), resolved(firing()), forged, oversized())

	first, body := box.read(t)
	assert.Equal(t, "canaryq queue mail is blind", first.Get("Subject"))
	assert.Contains(t, body, `Policy "<!channel> & co" hides 7 jobs.`)
	assert.Contains(t, body, "ALTER ROLE app BYPASSRLS;")

	last, _ := box.read(t)
	assert.Contains(t, last.Get("Subject"), "Resolved")
	assert.NotEmpty(t, first.Get("References"))
	assert.Equal(t, first.Get("References"), last.Get("References"))

	header, _ := box.read(t)
	assert.Empty(t, header.Get("Bcc"))
}

func TestEmailReachesTheRecipientsThatExist(t *testing.T) {
	t.Parallel()
	box, c := newMailbox(t, "550@example.com, ops@example.com")
	set := newSet(t, c)
	send(t, set, Email, firing())
	header, _ := box.read(t)
	assert.Equal(t, "<ops@example.com>", header.Get("To"))
	assert.Contains(t, set.Test(t.Context(), "mail")[0].Error, "1 of 2 recipients")
}

func TestEmailFailures(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		to, old, replacement, want string
		permanent                  bool
	}{
		"no such mailbox": {to: "550@example.com", want: "550", permanent: true},
		"greylisted":      {to: "451@example.com", want: "451"},
		"wrong password":  {to: "ops@example.com", old: "%2F", want: "535", permanent: true},
		"no TLS there":    {to: "ops@example.com", old: "smtp:", replacement: "smtps:", want: "TLS"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box, c := newMailbox(t, tc.to)
			c.SMTPURL = strings.Replace(c.SMTPURL, tc.old, tc.replacement, 1)
			err := newSet(t, c).Notify(t.Context(), Email, firing())
			require.ErrorContains(t, err, tc.want)
			assert.Equal(t, tc.permanent, errors.Is(err, ErrPermanent))
			assertNoSecret(t, err)
			assert.Empty(t, box)
		})
	}
}

func TestEmailGivesUpOnASilentServer(t *testing.T) {
	t.Parallel()
	set := newSet(t, emailConfig(listen(t), "ops@example.com"))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	start := time.Now()

	err := set.Notify(ctx, Email, firing())

	require.ErrorContains(t, err, "did not answer")
	require.NotErrorIs(t, err, ErrPermanent)
	assert.Less(t, time.Since(start), Timeout)
	assertNoSecret(t, err)
}

func TestEmailNeedsTLSOffThisMachine(t *testing.T) {
	t.Parallel()
	for server, want := range map[string]string{
		"smtp://mail.example.com":         "TLSMandatory",
		"smtp://mail.example.com?tls=off": "NoTLS",
		"smtp://localhost:25":             "NoTLS",
	} {
		set := newSet(t, Config{SMTPURL: server, EmailFrom: "q@example.com", EmailTo: "ops@example.com"})
		client, err := set.notifiers[Email].(email).client(t.Context()) // It does not connect.
		require.NoError(t, err)
		assert.Equal(t, want, client.TLSPolicy(), server)
	}
}
