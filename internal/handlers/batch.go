package handlers

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// HTTPBatch is [HTTP] for batches.
func HTTPBatch(address, secret string) (jobs.BatchHandler, error) {
	e, err := newEndpoint(address, secret)
	if err != nil {
		return nil, err
	}
	return batchOf(e.postBatch), nil
}

func (e *endpoint) postBatch(ctx context.Context, batch []*jobs.Delivery, body net.Buffers) (reply []byte, err error) {
	hasCallback := jobctx.CallbackURL(batch[0].Context) != ""
	err = e.send(ctx, batchID(batch), body, hasCallback, func(response *http.Response, impatience *time.Timer) error {
		impatience.Stop() // Whatever its type, the rest of it may name a failure.
		reply, err = io.ReadAll(io.LimitReader(response.Body, maxBatchReply+1))
		if err != nil {
			return fmt.Errorf("the reply was cut off after %d bytes: %w", len(reply), err)
		}
		return nil
	})
	return reply, err
}

// batchID is the same whenever the same jobs are sent together.
func batchID(batch []*jobs.Delivery) string {
	keys := xslices.Map(batch, func(delivery *jobs.Delivery) string { return delivery.Job.IdempotencyKey() })
	slices.Sort(keys)
	digest := sha256.Sum256([]byte(strings.Join(keys, " ")))
	return "batch_" + hex.EncodeToString(digest[:16])
}

// CommandBatch is [Command] for batches.
func CommandBatch(command string, databaseURLs ...string) jobs.BatchHandler {
	env := withoutSecrets(os.Environ(), databaseURLs)
	return batchOf(func(ctx context.Context, batch []*jobs.Delivery, input net.Buffers) ([]byte, error) {
		if len(batch) == 1 { // Otherwise a line may be about any job, and is the log of none.
			ctx = context.WithValue(ctx, jobctx.Key{}, jobctx.From(batch[0].Context))
		}
		return execute(ctx, command, env, input, maxBatchReply)
	})
}

// batchOf makes a handler of a function that delivers a batch's JSON, and returns the reply if that was a success.
func batchOf(deliver func(context.Context, []*jobs.Delivery, net.Buffers) ([]byte, error)) jobs.BatchHandler {
	return func(ctx context.Context, batch []*jobs.Delivery) error {
		sent, body := encodeBatch(batch)
		if len(sent) == 0 {
			return nil
		}
		reply, err := deliver(ctx, sent, body)
		if err != nil {
			return err
		}
		return readBatchReply(reply, sent)
	}
}

// encodeBatch returns one line of JSON, and the jobs in it. One that has no JSON form is dead.
func encodeBatch(batch []*jobs.Delivery) (sent []*jobs.Delivery, body net.Buffers) {
	body = net.Buffers{[]byte(`{"jobs":[`)}
	for _, delivery := range batch {
		parts, err := encode(delivery.Job, jobctx.CallbackURL(delivery.Context))
		if err != nil {
			delivery.Err = jobs.Permanent(err)
			continue
		}
		if len(sent) > 0 {
			body = append(body, []byte(","))
		}
		sent = append(sent, delivery)
		body = append(body, parts...)
	}
	body = append(body, []byte("]}"))
	if len(sent) > 1 { // The engine bounds their bytes. A lone job may be far larger, and is not copied.
		body = net.Buffers{bytes.Join(body, nil)}
	}
	return sent, body
}
