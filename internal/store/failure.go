package store

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/sight"
	"github.com/canaryq/canaryq/internal/text"
)

// A sqlState is a PostgreSQL error code; its first two characters are a class.
type sqlState string

const (
	uniqueViolation       sqlState = "23505"
	readOnlyTransaction   sqlState = "25006"
	insufficientPrivilege sqlState = "42501"
	undefinedObject       sqlState = "42704"
	undefinedTable        sqlState = "42P01"
	lockNotAvailable      sqlState = "55P03"
	queryCanceled         sqlState = "57014"
	writeWasUndone        sqlState = "CQ001"
)

func stateOf(err error) sqlState {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return sqlState(refusal.Code)
	}
	return ""
}

func (s sqlState) inClass(classes ...sqlState) bool {
	return len(s) == 5 && slices.Contains(classes, s[:2])
}

// aboutOneRow covers bad data, constraints and triggers: the statement may go
// through without the row that caused it.
func (s sqlState) aboutOneRow() bool { return s.inClass("22", "23", "P0", "CQ") }

// Classify says what kind of trouble an error is, in words that are safe to send.
func Classify(err error) sight.Failure {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return classifyUnanswered(err)
	}
	state := sqlState(refusal.Code)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	failure := sight.Failure{Cause: sight.StatementRefused, Detail: text.Trim(refusal.Message, 300)}
	// A trigger's message, or one about bad data, may quote a payload.
	if refusal.Routine == "exec_stmt_raise" || state.inClass("22") {
		failure.Detail = "a trigger, a policy or the data raised SQLSTATE " + refusal.Code + "; the server's log has the message"
	}
	switch {
	case state == writeWasUndone:
		failure.Cause, failure.Detail = sight.WritesLost, refusal.Message
	case state == lockNotAvailable:
		failure.Cause = sight.TableLocked
	case state == readOnlyTransaction:
		failure.Cause = sight.ReadOnly
	case state == queryCanceled, state.inClass("40"):
		failure.Cause = sight.CheckFailed
	case state.inClass("08", "53", "57", "58"):
		failure.Cause = sight.NoConnection
	case connecting:
		failure.Cause = sight.LoginRefused
	case state == insufficientPrivilege:
		failure.Cause = sight.PermissionDenied
	case state.inClass("42", "3F") && state != undefinedObject: // Which a policy raises for a setting that is not set.
		failure.Cause = sight.SchemaChanged
	}
	return failure
}

func classifyUnanswered(err error) sight.Failure {
	if mismatch, ok := errors.AsType[*SchemaError](err); ok {
		return sight.Failure{Cause: sight.SchemaChanged, Detail: mismatch.Error()}
	}
	if errors.Is(err, ErrDeletesLost) {
		return sight.Failure{Cause: sight.WritesLost, Detail: err.Error()}
	}
	failure := sight.Failure{Cause: sight.NoConnection, Detail: text.Trim(err.Error(), 300)}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		failure.Detail = call.Err.Error()
	} else if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		failure.Detail = lookup.Err
	} else if errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err) {
		failure.Detail = "no answer in time"
	}
	return failure
}
