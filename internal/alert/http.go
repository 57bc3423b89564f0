package alert

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/canaryq/canaryq/internal/webhook"
)

const (
	replyLimit    = 4096
	maxRetryAfter = time.Hour // A wild header must not silence a channel for days.
)

// httpClient follows no redirect: that would turn a POST into a GET which
// succeeds, and hand the message to a host that nobody configured.
var httpClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A hook is a channel that posts JSON.
type hook[T any] struct {
	url    *url.URL
	body   func(Message) T
	signer webhook.Signer
}

func (h hook[T]) Notify(ctx context.Context, m Message) error {
	header := http.Header{"Content-Type": {"application/json"}}
	body, err := json.Marshal(h.body(m))
	if err == nil {
		err = h.signer.Sign(header, m.id(), body)
	}
	if err != nil {
		return fmt.Errorf("%w: encode the message: %w", ErrPermanent, err)
	}
	_, err = request(ctx, http.MethodPost, h.url.String(), header, body)
	return err
}

// request returns the start of a 2xx reply.
func request(ctx context.Context, method, url string, header http.Header, body []byte) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return "", fmt.Errorf("%w: the URL is malformed", ErrPermanent)
	}
	req.Header = header
	req.Header.Set("User-Agent", "canaryq")
	resp, err := httpClient.Do(req)
	if err != nil {
		return "", connectionError(ctx, err)
	}
	defer func() { _ = resp.Body.Close() }()
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, replyLimit)) // The status decides, even if the body breaks off.
	return string(reply), statusError(resp)
}

func statusError(resp *http.Response) error {
	code := resp.StatusCode
	// Not resp.Status: the server chooses its words.
	reason := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return nil
	case code/100 == 3:
		return fmt.Errorf("%w: %s; configure the address that it redirects to", ErrPermanent, reason)
	case code/100 == 4 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests:
		return fmt.Errorf("%w: %s; check the channel's URL and key", ErrPermanent, reason)
	}
	if wait := webhook.RetryAfter(resp.Header.Get("Retry-After")); wait > 0 {
		return &BusyError{Reason: reason, RetryAfter: min(wait, maxRetryAfter)}
	}
	return errors.New(reason)
}

// connectionError names the kind of a network failure and drops err itself,
// whose text holds the address.
func connectionError(ctx context.Context, err error) error {
	var network net.Error
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return errors.New("the attempt was interrupted")
	case errors.As(err, new(*net.DNSError)):
		return errors.New("the host name does not resolve")
	case ctx.Err() != nil, errors.As(err, &network) && network.Timeout():
		return errors.New("the server did not answer in time")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the server's TLS certificate is not trusted")
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("the connection was refused")
	default:
		return errors.New("the connection failed")
	}
}
