package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/text"
)

// conditions names the states and classes whose messages may quote a row, a
// trigger's text or a part of the URL.
var conditions = map[SQLState]string{
	"08":    "the connection failed",
	"22":    "a value is not valid",
	"23":    "a constraint is violated",
	"23502": "a null value violates a not-null constraint",
	"23503": "a row violates a foreign key",
	"23505": "a duplicate key violates a unique constraint",
	"23514": "a row violates a check constraint",
	"25006": "the transaction is read-only",
	"28000": "the role does not exist, may not log in, or is not admitted by pg_hba.conf",
	"28P01": "password authentication failed",
	"3D000": "the database does not exist",
	"3F000": "a schema does not exist",
	"40001": "the transaction could not be serialized",
	"40P01": "deadlock detected",
	"42":    "a statement does not fit the schema",
	"42501": "permission denied",
	"42703": "a column does not exist",
	"42704": "a setting or other object does not exist",
	"42883": "a function or operator does not exist",
	"42P01": "a table does not exist",
	"42P17": "infinite recursion in a policy or rule",
	"53":    "the server is out of a resource",
	"53100": "the disk is full",
	"53200": "the server is out of memory",
	"53300": "too many connections",
	"54":    "a limit of PostgreSQL's is exceeded",
	"55P03": "a lock was not granted in time",
	"57014": "the statement timed out or was cancelled",
	"57":    "the server ended the connection",
	"57P03": "the server is starting up or shutting down",
	"58":    "the server had an I/O error",
	"CQ001": "a trigger changed the state that canaryq wrote",
}

// describe says what the server refused.
func describe(refusal *pgconn.PgError, connecting bool) string {
	if !connecting && namesOnlyTheCatalog(refusal) {
		return text.Trim(refusal.Message, 300)
	}
	state := SQLState(refusal.Code)
	if len(state) != 5 {
		return "the server refused, with no SQLSTATE"
	}
	if connecting && state == undefinedObject { // Its name may be part of a garbled password.
		return "the URL has a parameter that is neither libpq's nor a setting of PostgreSQL (SQLSTATE " + refusal.Code + ")"
	}
	said := cmp.Or(conditions[state], conditions[state[:2]])
	if said == "" || refusal.Routine == "exec_stmt_raise" && state != writeWasUndone {
		return "a trigger, a policy or the data raised SQLSTATE " + refusal.Code + "; the server's log has the message"
	}
	// The server fills these in from the catalog.
	name := cmp.Or(refusal.ConstraintName, refusal.ColumnName)
	if name != "" && refusal.Where == "" {
		said += fmt.Sprintf(": %q", name)
	}
	return said + " (SQLSTATE " + refusal.Code + ")"
}

// namesOnlyTheCatalog reports whether PostgreSQL made the message of fixed words
// and objects' names. Inside a function, even a missing table's name may be data.
func namesOnlyTheCatalog(refusal *pgconn.PgError) bool {
	state := SQLState(refusal.Code)
	switch {
	case state == InsufficientPrivilege && strings.HasPrefix(refusal.Routine, "aclcheck_error"):
		return true
	case refusal.Where != "" || refusal.File == "":
		return false
	case state == undefinedObject:
		return strings.HasPrefix(refusal.File, "guc") // A setting that a policy reads.
	}
	return state == InsufficientPrivilege || state == "42P17" || state == readOnlyTransaction ||
		state.inClass("42", "3F") && refusal.Position > 0
}

// describeUnanswered drops the error's text, which quotes the connection's settings.
func describeUnanswered(err error) string {
	var (
		errno       syscall.Errno
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		connect     *pgconn.ConnectError
		scan        pgx.ScanArgError
	)
	switch {
	case errors.As(err, &errno):
		return errno.Error()
	case errors.As(err, &lookup):
		return "the host name does not resolve"
	case errors.Is(err, context.DeadlineExceeded), pgconn.Timeout(err):
		return "no answer in time"
	case errors.Is(err, context.Canceled):
		return "the call was interrupted"
	case errors.As(err, &certificate):
		return "the server's TLS certificate is not trusted"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the server closed the connection"
	case errors.As(err, &connect):
		return "the server does not offer the TLS, login method or kind of session that the URL asks for"
	case errors.As(err, &scan):
		return "column " + strconv.Itoa(scan.ColumnIndex+1) + " of the reply could not be read"
	}
	return "the connection failed, or its reply could not be read"
}
