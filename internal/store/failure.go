package store

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/queue"
)

// A SQLState is a PostgreSQL error code; its first two characters are a class.
type SQLState string

const (
	UniqueViolation       SQLState = "23505"
	readOnlyTransaction   SQLState = "25006"
	InsufficientPrivilege SQLState = "42501"
	undefinedObject       SQLState = "42704"
	undefinedTable        SQLState = "42P01"
	LockNotAvailable      SQLState = "55P03"
	queryCanceled         SQLState = "57014"
	writeWasUndone        SQLState = "CQ001"
)

func StateOf(err error) SQLState {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return SQLState(refusal.Code)
	}
	return ""
}

func (s SQLState) inClass(classes ...SQLState) bool {
	return len(s) == 5 && slices.Contains(classes, s[:2])
}

// aboutOneRow covers bad data, constraints and triggers: the statement may go
// through without the row that caused it.
func (s SQLState) aboutOneRow() bool { return s.inClass("22", "23", "P0", "CQ") }

// Classify says what kind of trouble an error is, in words that are safe to send.
func Classify(err error) health.Failure {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return classifyUnanswered(err)
	}
	state := SQLState(refusal.Code)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	failure := health.Failure{Cause: queue.StatementRefused, Detail: text.Trim(refusal.Message, 300)}
	// A trigger's message, or one about bad data, may quote a payload.
	if refusal.Routine == "exec_stmt_raise" || state.inClass("22") {
		failure.Detail = "a trigger, a policy or the data raised SQLSTATE " + refusal.Code + "; the server's log has the message"
	}
	switch {
	case state == writeWasUndone:
		failure.Cause, failure.Detail = queue.WritesLost, refusal.Message
	case state == LockNotAvailable:
		failure.Cause = queue.TableLocked
	case state == readOnlyTransaction:
		failure.Cause = queue.ReadOnly
	case state == queryCanceled, state.inClass("40"):
		failure.Cause = queue.CheckFailed
	case state.inClass("08", "53", "57", "58"):
		failure.Cause = queue.NoConnection
	case connecting:
		failure.Cause = queue.LoginRefused
	case state == InsufficientPrivilege:
		failure.Cause = queue.PermissionDenied
	case state.inClass("42", "3F") && state != undefinedObject: // Which a policy raises for a setting that is not set.
		failure.Cause = queue.SchemaChanged
	}
	return failure
}

func classifyUnanswered(err error) health.Failure {
	if mismatch, ok := errors.AsType[*SchemaError](err); ok {
		return health.Failure{Cause: queue.SchemaChanged, Detail: mismatch.Error()}
	}
	if mismatch, ok := errors.AsType[*MappingError](err); ok {
		return health.Failure{Cause: queue.SchemaChanged, Detail: mismatch.Error()}
	}
	if errors.Is(err, ErrDeletesLost) {
		return health.Failure{Cause: queue.WritesLost, Detail: err.Error()}
	}
	failure := health.Failure{Cause: queue.NoConnection, Detail: text.Trim(err.Error(), 300)}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		failure.Detail = call.Err.Error()
	} else if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		failure.Detail = lookup.Err
	} else if errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err) {
		failure.Detail = "no answer in time"
	}
	return failure
}
