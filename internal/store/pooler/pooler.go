// Package pooler tells a connection to PostgreSQL itself from one to a pooler,
// which may lose its prepared statements and its notifications.
package pooler

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A Querier is a connection, or a transaction on it.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

const directKey = "canaryq.direct"

// IsDirect reports whether conn is to PostgreSQL itself. The first call for a connection asks the server, through db.
func IsDirect(ctx context.Context, conn *pgx.Conn, db Querier) (bool, error) {
	data := conn.PgConn().CustomData()
	if direct, known := data[directKey].(bool); known {
		return direct, nil
	}
	backend, err := Backend(ctx, db)
	if err != nil {
		return false, err
	}
	direct := backend == conn.PgConn().PID() // A pooler makes up the id that it greets with.
	data[directKey] = direct
	return direct, nil
}

// Backend returns the process id of the backend that serves db at this moment.
func Backend(ctx context.Context, db Querier) (pid uint32, err error) {
	err = db.QueryRow(ctx, "SELECT pg_catalog.pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
	return pid, err
}
