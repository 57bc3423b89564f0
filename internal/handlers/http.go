// Package handlers runs jobs outside the worker's own code: over HTTP, in a
// command, or as a Temporal workflow.
package handlers

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/webhook"
	"github.com/canaryq/canaryq/jobs"
)

const (
	connectLimit = 5 * time.Second
	// A longer reply to a failure costs its connection, and is not read.
	replyLimit      = 64 << 10
	replyReadLimit  = time.Second
	replyQuoteLimit = 1024
)

type endpoint struct {
	// blank is what every request has in common.
	blank  *http.Request
	signer webhook.Signer
	// transport is used without a client, as no redirect is followed.
	transport *http.Transport

	signing sync.Mutex
}

// HTTP posts each job to a URL, signed if there is a secret.
func HTTP(address, secret string) (jobs.Handler, error) {
	e, err := newEndpoint(address, secret)
	if err != nil {
		return nil, err
	}
	return e.post, nil
}

func newEndpoint(address, secret string) (*endpoint, error) {
	blank, err := http.NewRequest(http.MethodPost, address, nil) //nolint:noctx // Each copy gets its job's.
	if err != nil || blank.URL.Host == "" || blank.URL.Scheme != "http" && blank.URL.Scheme != "https" {
		return nil, errors.New("CANARYQ_HANDLER_URL is not a URL: it must start with http:// or https://")
	}
	blank.Header.Set("Content-Type", "application/json")
	blank.Header.Set("User-Agent", "canaryq")
	if user := blank.URL.User; user != nil {
		password, _ := user.Password()
		blank.SetBasicAuth(user.Username(), password)
	}
	e := &endpoint{blank: blank, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectLimit}).DialContext,
		TLSHandshakeTimeout: connectLimit, ForceAttemptHTTP2: true,
		// Shorter than servers' usual keep-alive, so a job is not sent down a closing connection.
		IdleConnTimeout:     1500 * time.Millisecond,
		MaxIdleConnsPerHost: math.MaxInt, // The slots bound them.
	}}
	e.signer, err = webhook.NewSigner("CANARYQ_HANDLER_SECRET", secret)
	return e, err
}

func (e *endpoint) post(ctx context.Context, job jobs.Job) error {
	callback := jobctx.CallbackURL(ctx)
	body, err := encode(job, callback)
	if err != nil {
		return jobs.Permanent(err)
	}
	return e.send(ctx, job.IdempotencyKey(), body, callback != "", func(response *http.Response, impatience *time.Timer) error {
		jobctx.SetResult(ctx, readResult(response, impatience))
		return nil
	})
}

// A replyReader takes the body of a success. Unless it stops impatience, that ends the request.
type replyReader func(response *http.Response, impatience *time.Timer) error

func (e *endpoint) send(ctx context.Context, id string, body net.Buffers, hasCallback bool, read replyReader) error {
	var connected atomic.Bool
	requestCtx, cancel := context.WithCancel(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	defer cancel()
	request, err := e.request(requestCtx, id, body)
	if err != nil {
		return jobs.Permanent(err)
	}

	response, err := e.transport.RoundTrip(request)
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(record.RecordHeader[:]) == "HTTP/" {
		err = http.ErrSchemeMismatch
	}
	switch {
	case err != nil && !connected.Load() && ctx.Err() != nil: // Its own error would pass for the job's timeout.
		return jobs.Unavailable(errors.New("no connection was made"))
	case err != nil && !connected.Load():
		return jobs.Unavailable(err)
	case err != nil && ctx.Err() == nil:
		return rules.UnansweredError{Err: err}
	case err != nil:
		return err
	}
	defer response.Body.Close()
	impatience := time.AfterFunc(replyReadLimit, cancel)
	defer impatience.Stop()
	if response.StatusCode/100 != 2 {
		body, _ := io.ReadAll(io.LimitReader(response.Body, replyLimit)) // The status decides, whatever the body does.
		return judgeReply(response, body)
	}
	if err := postponement(response.Header, hasCallback); err != nil {
		_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, replyLimit)) // To keep the connection.
		return err
	}
	if response.Body == http.NoBody {
		return nil
	}
	return read(response, impatience)
}

// readResult gives a reply that is JSON as long as the job has, and any other only until impatience fires.
func readResult(response *http.Response, impatience *time.Timer) jobctx.Result {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	declared := mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
	if declared {
		impatience.Stop()
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, jobctx.MaxText+1))
	if err != nil && (declared || jobctx.BeginsAsJSON(body)) {
		return jobctx.Dropped("the reply was cut off after %d bytes", len(body))
	} else if err != nil {
		return jobctx.Result{}
	}
	return jobctx.FromText(body)
}

func (e *endpoint) request(ctx context.Context, id string, body net.Buffers) (*http.Request, error) {
	request := e.blank.WithContext(ctx)
	request.Header = maps.Clone(request.Header)
	request.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 1 { // The transport sends this kind of reader in one write with the headers.
			return io.NopCloser(bytes.NewReader(body[0])), nil
		}
		return io.NopCloser(new(slices.Clone(body))), nil
	}
	request.Body, _ = request.GetBody()
	for _, part := range body {
		request.ContentLength += int64(len(part))
	}
	propagator().Inject(ctx, propagation.HeaderCarrier(request.Header))
	if len(e.signer) == 0 {
		return request, e.signer.Sign(request.Header, id, nil)
	}
	if len(body) > 1 { // Signing makes several copies, so large payloads take turns.
		e.signing.Lock()
		defer e.signing.Unlock()
	}
	return request, e.signer.Sign(request.Header, id, bytes.Join(body, nil))
}

// A replyError keeps the status apart from the body, which may quote the payload.
type replyError struct {
	status int
	body   string
}

func (e replyError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.status, e.body) }

// HTTPStatus is all that an alert says of the reply.
func (e replyError) HTTPStatus() int { return e.status }

// judgeReply takes a reply that is no success.
func judgeReply(response *http.Response, body []byte) error {
	var err error = replyError{response.StatusCode, string(bytes.TrimSpace(body[:min(len(body), replyQuoteLimit)]))}
	wait := webhook.RetryAfter(response.Header.Get("Retry-After"))
	switch response.StatusCode {
	case http.StatusUnprocessableEntity:
		return jobs.Permanent(err)
	case http.StatusTooManyRequests:
		return jobs.Throttled(err, wait)
	case http.StatusGatewayTimeout:
		err = rules.UnansweredError{Err: err}
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		if wait > 0 && response.StatusCode == http.StatusServiceUnavailable {
			return jobs.Throttled(err, wait)
		}
		err = &jobs.UnavailableError{Err: err, Suspected: true}
	}
	if wait > 0 {
		return jobs.RetryAfter(err, wait)
	}
	return err
}
