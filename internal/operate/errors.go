package operate

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// Explain returns the HTTP status and the words for an error, and logs one that is not the caller's.
func (s *Service) Explain(ctx context.Context, err error) (status int, message string) {
	bad, isBad := errors.AsType[*jobctx.InputError](err)
	switch {
	case isBad && bad.TooLarge:
		status = http.StatusRequestEntityTooLarge
	case isBad, store.BadValue(err):
		status = http.StatusUnprocessableEntity
	case errors.Is(err, context.DeadlineExceeded), fromDatabase(err) && store.Classify(err).Cause == queue.NoConnection:
		status = http.StatusServiceUnavailable
	default:
		status = cmp.Or(int(refusal.KindOf(err)), http.StatusInternalServerError)
	}
	if status >= http.StatusInternalServerError && !errors.Is(ctx.Err(), context.Canceled) {
		s.Logger.WarnContext(ctx, "a request failed", "error", describe(err))
	}
	return status, describe(err)
}

// describe words an error for anyone who holds a token, and for the log.
// PostgreSQL's own text is left out, as it may quote a job.
func describe(err error) string {
	if fromDatabase(err) {
		return "PostgreSQL: " + store.Classify(err).Detail
	}
	return err.Error()
}

func fromDatabase(err error) bool {
	return store.StateOf(err) != "" || errors.As(err, new(*pgconn.ConnectError)) || errors.As(err, new(net.Error)) ||
		pgconn.SafeToRetry(err)
}
