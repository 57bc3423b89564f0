package operate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/queue"
	"github.com/canaryq/canaryq/starter"
)

// A Kind classifies an error for the caller. Its value is the HTTP status.
type Kind int

// The kinds.
const (
	Malformed   Kind = http.StatusBadRequest
	Forbidden   Kind = http.StatusForbidden
	Missing     Kind = http.StatusNotFound
	Conflict    Kind = http.StatusConflict
	Gone        Kind = http.StatusGone
	TooLarge    Kind = http.StatusRequestEntityTooLarge
	Invalid     Kind = http.StatusUnprocessableEntity
	Busy        Kind = http.StatusTooManyRequests
	Broken      Kind = http.StatusInternalServerError
	Unavailable Kind = http.StatusServiceUnavailable
)

type refusalError struct {
	kind    Kind
	message string
}

func (e refusalError) Error() string { return e.message }

// Refuse returns an error of a kind, in words that its caller may read.
func Refuse(kind Kind, format string, args ...any) error {
	return refusalError{kind, fmt.Sprintf(format, args...)}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func fromDatabase(err error) bool {
	return is[*pgconn.PgError](err) || is[*pgconn.ConnectError](err) || is[net.Error](err) || pgconn.SafeToRetry(err)
}

// KindOf classifies any error of this package, or of those that it calls.
func KindOf(err error) Kind {
	if refusal, ok := errors.AsType[refusalError](err); ok {
		return refusal.kind
	}
	switch {
	case errors.Is(err, explain.ErrNoJob), errors.Is(err, explain.ErrNotAnID),
		errors.Is(err, queues.ErrNoSchedule), errors.Is(err, doctor.ErrNotFound):
		return Missing
	case errors.Is(err, jobs.ErrNotAnID), errors.Is(err, admin.ErrKeyReused), store.BadValue(err), is[queues.LimitError](err):
		return Invalid
	case errors.Is(err, starter.ErrNotRunning), errors.Is(err, starter.ErrNoIncident), errors.Is(err, starter.ErrIncidentEnded),
		errors.Is(err, starter.ErrNotMoved), is[admin.NotApplicableError](err):
		return Conflict
	case errors.Is(err, context.DeadlineExceeded), fromDatabase(err) && store.Classify(err).Cause == queue.NoConnection:
		return Unavailable
	default:
		return Broken
	}
}

// Describe words an error for anyone who holds a token, and for the log.
// PostgreSQL's own text is left out, as it may quote a job.
func Describe(err error) string {
	if fromDatabase(err) {
		return "PostgreSQL: " + store.Classify(err).Detail
	}
	return err.Error()
}
