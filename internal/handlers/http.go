// Package handlers runs jobs outside the worker's own code: over HTTP, in a
// command, or as a Temporal workflow.
package handlers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.opentelemetry.io/otel/propagation"

	"github.com/canaryq/canaryq/internal/handling"
	"github.com/canaryq/canaryq/internal/text"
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
	url    string
	signer *webhooks.Webhook
	client *http.Client

	signing sync.Mutex
}

// HTTP posts each job to a URL, signed if there is a secret.
func HTTP(address, secret string, connections int) (jobs.Handler, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("CANARYQ_HANDLER_URL is not a URL: it must start with http:// or https://")
	}
	e := &endpoint{url: address, client: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectLimit}).DialContext,
			TLSHandshakeTimeout: connectLimit, ForceAttemptHTTP2: true,
			// Shorter than servers' usual keep-alive, so a job is not sent down a closing connection.
			MaxIdleConnsPerHost: connections, IdleConnTimeout: 1500 * time.Millisecond,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if secret != "" {
		if e.signer, err = webhooks.NewWebhook(secret); err != nil {
			return nil, errors.New("CANARYQ_HANDLER_SECRET is not whsec_ and base64: make one with `echo whsec_$(openssl rand -base64 32)`")
		}
	}
	return e.post, nil
}

func (e *endpoint) post(ctx context.Context, job jobs.Job) error {
	var connected atomic.Bool
	requestCtx, cancel := context.WithCancel(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	defer cancel()
	callback := handling.CallbackURL(ctx)
	request, err := e.request(requestCtx, job, callback)
	if err != nil {
		return jobs.Permanent(err)
	}

	response, err := e.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // The URL may hold a secret.
	}
	switch {
	case err != nil && !connected.Load():
		return jobs.Unavailable(err)
	case err != nil && ctx.Err() == nil:
		return &jobs.UnavailableError{Err: err, Suspected: true}
	case err != nil:
		return err
	}
	defer response.Body.Close()
	impatience := time.AfterFunc(replyReadLimit, cancel)
	defer impatience.Stop()
	if response.StatusCode/100 == 2 {
		if err := postponement(response.Header, callback != ""); err != nil {
			_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, replyLimit)) // To keep the connection.
			return err
		}
		handling.SetResult(ctx, readResult(response, impatience))
		return judgeReply(response, nil)
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, replyLimit)) // The status decides, whatever the body does.
	return judgeReply(response, body)
}

// readResult gives a reply that is JSON as long as the job has, and any other only until impatience fires.
func readResult(response *http.Response, impatience *time.Timer) handling.Result {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	declared := mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
	if declared {
		impatience.Stop()
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, handling.MaxText+1))
	if err != nil && (declared || handling.BeginsAsJSON(body)) {
		return handling.Dropped("the reply was cut off after %d bytes", len(body))
	} else if err != nil {
		return handling.Result{}
	}
	return handling.FromText(body)
}

func (e *endpoint) request(ctx context.Context, job jobs.Job, callback string) (*http.Request, error) {
	body, err := encode(job, callback)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body[0]))
	if err != nil {
		return nil, err
	}
	if len(body) > 1 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(new(slices.Clone(body))), nil }
		request.Body, _ = request.GetBody()
		for _, part := range body[1:] {
			request.ContentLength += int64(len(part))
		}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "canaryq")
	propagator().Inject(ctx, propagation.HeaderCarrier(request.Header))
	if e.signer == nil {
		return request, nil
	}
	if len(body) > 1 { // Signing makes several copies, so large payloads take turns.
		e.signing.Lock()
		defer e.signing.Unlock()
	}
	id, now := webhookID(job), time.Now()
	signature, err := e.signer.Sign(id, now, bytes.Join(body, nil))
	request.Header.Set(webhooks.HeaderWebhookID, id)
	request.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(webhooks.HeaderWebhookSignature, signature)
	return request, err
}

// A replyError keeps the status apart from the body, which may quote the payload.
type replyError struct {
	status int
	body   string
}

func (e replyError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.status, e.body) }

// HTTPStatus is all that an alert says of the reply.
func (e replyError) HTTPStatus() int { return e.status }

func judgeReply(response *http.Response, body []byte) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	var err error = replyError{response.StatusCode, string(bytes.TrimSpace(body[:min(len(body), replyQuoteLimit)]))}
	wait := text.RetryAfter(response.Header.Get("Retry-After"))
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return jobs.Permanent(err)
	case http.StatusTooManyRequests:
		return jobs.Throttled(err, wait)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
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
