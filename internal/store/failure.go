package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/queue"
)

// A SQLState is a PostgreSQL error code; its first two characters are a class.
type SQLState string

const (
	invalidParameterValue SQLState = "22023"
	UniqueViolation       SQLState = "23505"
	readOnlyTransaction   SQLState = "25006"
	InsufficientPrivilege SQLState = "42501"
	undefinedObject       SQLState = "42704"
	undefinedTable        SQLState = "42P01"
	tooManyConnections    SQLState = "53300"
	LockNotAvailable      SQLState = "55P03"
	QueryCanceled         SQLState = "57014"
	writeWasUndone        SQLState = "CQ001"
)

func StateOf(err error) SQLState {
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		return SQLState(refused.Code)
	}
	return ""
}

func (s SQLState) inClass(classes ...SQLState) bool {
	return len(s) == 5 && slices.Contains(classes, s[:2])
}

// AboutOneRow covers bad data, constraints, triggers and a policy's check of a
// new row: the statement may go through without the row that caused the error.
func AboutOneRow(err error) bool {
	if errors.As(err, new(*RowError)) {
		return true
	}
	refused, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (SQLState(refused.Code).inClass("21", "22", "23", "27", "44", "54", "P0", "CQ") ||
		refused.Routine == "exec_stmt_raise" || refused.Routine == "ExecWithCheckOptions")
}

// A RowError marks an error that may be one row's fault, although its code does not say so.
type RowError struct{ Err error }

func (e *RowError) Error() string { return e.Err.Error() }
func (e *RowError) Unwrap() error { return e.Err }

// TimedOut reports whether the server gave up on a statement, or on a wait for a lock.
func TimedOut(err error) bool {
	return StateOf(err) == LockNotAvailable || StateOf(err) == QueryCanceled
}

// TookTooLong reports whether a statement ran into its time limit.
func TookTooLong(err error) bool {
	return StateOf(err) == QueryCanceled || errors.Is(err, context.DeadlineExceeded)
}

// BadValue reports whether PostgreSQL refused a value that it was given, as malformed or too large.
func BadValue(err error) bool { return StateOf(err).inClass("22", "54") }

// RefusedOption makes a refused option a wrong call. A refusal that names a table
// is about what is stored, such as the queue's mapping, and so is a failure.
func RefusedOption(err error) error {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || StateOf(err) != invalidParameterValue:
		return err
	case refused.TableName == "":
		return refusal.Invalid.Errorf("%s", refused.Message)
	}
	return errors.New(refused.Message)
}

// StalledInTrigger reports whether a statement timed out inside a function other than those of a claim.
// The language's name is the same in every locale.
func StalledInTrigger(err error) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	return ok && TimedOut(err) && strings.Contains(refused.Where, "PL/pgSQL") &&
		!strings.Contains(refused.Where, "begin_claim(text,") && !strings.Contains(refused.Where, "choose(text,")
}

// An ownError is a failure that canaryq has found and worded itself.
type ownError health.Failure

func (e ownError) Error() string { return e.Detail }

// ErrDeletesLost means that old jobs stay, with no error from PostgreSQL.
var ErrDeletesLost = ownError{Cause: queue.WritesLost, Detail: "a policy or trigger discards the delete; see `canaryq doctor`"}

// Unfit says, with names and no values, why something that is stored does not fit what canaryq needs of it.
func Unfit(format string, args ...any) error {
	return ownError{Cause: queue.SchemaChanged, Detail: fmt.Sprintf(format, args...)}
}

// Classify says what kind of trouble an error is, in words that are safe to send:
// they are canaryq's own, or names from the catalog, and never an error's free text.
func Classify(err error) health.Failure {
	if own, ok := errors.AsType[ownError](err); ok {
		return health.Failure(own)
	}
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return health.Failure{Cause: queue.NoConnection, Detail: describeUnanswered(err)}
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return classifyRefusal(refused, connecting)
}

func classifyRefusal(refused *pgconn.PgError, connecting bool) health.Failure {
	state := SQLState(refused.Code)
	if failure, ok := classifyPooler(refused); ok {
		return failure
	}
	failure := health.Failure{Cause: queue.StatementRefused, Detail: describe(refused, connecting)}
	switch {
	case state == writeWasUndone:
		failure.Cause = queue.WritesLost
	case state == LockNotAvailable:
		failure.Cause = queue.TableLocked
	case state == readOnlyTransaction:
		failure.Cause = queue.ReadOnly
	case state == QueryCanceled, state.inClass("40"):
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

const (
	poolerIsFull            = "the pooler has no connection to spare"
	poolerRefusesParameters = "the pooler refused the URL's parameters: it needs TLS, or does not support one of them"
)

// What PgBouncer, Supavisor and their like say, in lower case.
var poolerRefusals = []struct {
	words   *regexp.Regexp
	failure health.Failure
}{
	{regexp.MustCompile(`authentication fail|password|no such user|(user|tenant).* not found|login rejected|role .* does not exist`),
		health.Failure{Cause: queue.LoginRefused, Detail: "authentication failed at the pooler: it refused the user name or the password"}},
	{regexp.MustCompile(`no such database|database .*does not exist`),
		health.Failure{Cause: queue.LoginRefused, Detail: "the pooler knows no such database"}},
	{regexp.MustCompile(`unsupported startup parameter|ssl.* required`),
		health.Failure{Cause: queue.LoginRefused, Detail: poolerRefusesParameters}},
	{regexp.MustCompile(`no more connections|max ?client|too many|query_wait_timeout|check ?out`),
		health.Failure{Cause: queue.NoConnection, Detail: poolerIsFull}},
}

// classifyPooler recognises the errors that a pooler makes itself. It has one or
// two codes for everything, and unlike PostgreSQL names no source file.
func classifyPooler(refused *pgconn.PgError) (health.Failure, bool) {
	if refused.File != "" || refused.Code != "08P01" && refused.Code != "XX000" {
		return health.Failure{}, false
	}
	for _, known := range poolerRefusals {
		if known.words.MatchString(strings.ToLower(refused.Message)) {
			return known.failure, true
		}
	}
	detail := "the pooler has lost the database, or closed the connection (SQLSTATE " + refused.Code + ")"
	return health.Failure{Cause: queue.NoConnection, Detail: detail}, true
}
