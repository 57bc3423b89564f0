package jobs

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/canaryq/canaryq/internal/store/pooler"
)

// DB is a pgx transaction, connection or pool, or what [SQL] returns. In a
// transaction, a job exists only if the transaction commits.
type DB interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// unprepared works behind a transaction pooler, whatever the caller's pool is set to.
const unprepared = pgx.QueryExecModeExec

// scanOften runs a statement that is worth preparing. On a connection to PostgreSQL
// itself it leaves that to pgx's setting, which by default prepares it.
func scanOften(ctx context.Context, db DB, into *string, query string, args ...any) error {
	var conn *pgx.Conn
	switch db := db.(type) { // No interface will do, as a mock's Conn may panic.
	case *pgxpool.Pool:
		return db.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return scanOften(ctx, conn, into, query, args...) })
	case *pgxpool.Conn:
		conn = db.Conn()
	case *pgxpool.Tx:
		conn = db.Conn()
	case *pgx.Conn:
		conn = db
	}
	var direct bool
	if conn != nil {
		var err error
		direct, err = pooler.IsDirect(ctx, conn, db)
		if err != nil {
			return err
		}
	}
	if !direct {
		args = append([]any{unprepared}, args...)
	}
	return db.QueryRow(ctx, query, args...).Scan(into)
}

// SQLConn is a transaction, connection or pool of package database/sql.
type SQLConn interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// SQL lets this package use database/sql, with any PostgreSQL driver. Pass GORM's
// tx.Statement.ConnPool, Bun's tx.Tx, or the *sql.Tx that sqlc's queries have.
func SQL(conn SQLConn) DB { return sqlDB{conn} }

type sqlDB struct{ conn SQLConn }

// QueryRow passes only what every driver takes.
func (db sqlDB) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	var plain []any
	for _, arg := range args {
		switch arg := arg.(type) {
		case pgx.QueryExecMode:
		case json.RawMessage:
			plain = append(plain, string(arg))
		case []int64:
			plain = append(plain, strings.NewReplacer("[", "{", " ", ",", "]", "}").Replace(fmt.Sprint(arg)))
		default:
			plain = append(plain, arg)
		}
	}
	return db.conn.QueryRowContext(ctx, query, plain...)
}

// atomically undoes all that do did if it fails, and leaves a caller's transaction usable.
func atomically(ctx context.Context, db DB, do func(tx DB) error) error {
	switch db := db.(type) {
	case interface {
		Begin(ctx context.Context) (pgx.Tx, error)
	}:
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return do(tx) })
	case sqlDB:
		return db.atomically(ctx, do)
	default:
		return fmt.Errorf("a %T cannot begin a transaction", db)
	}
}

func (db sqlDB) atomically(ctx context.Context, do func(tx DB) error) error {
	pool, isPool := db.conn.(interface {
		BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
	})
	if isPool {
		tx, err := pool.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := do(sqlDB{tx}); err != nil {
			return err
		}
		return tx.Commit()
	}
	if _, err := db.conn.ExecContext(ctx, "SAVEPOINT canaryq"); err != nil {
		return err
	}
	err := do(db)
	ctx = context.WithoutCancel(ctx) // The caller may still commit.
	if err != nil {
		_, undone := db.conn.ExecContext(ctx, "ROLLBACK TO SAVEPOINT canaryq")
		err = errors.Join(err, undone)
	}
	_, released := db.conn.ExecContext(ctx, "RELEASE SAVEPOINT canaryq")
	return errors.Join(err, released)
}

// queryJSON decodes the one JSON value that a query selects as text.
func queryJSON[T any](ctx context.Context, db DB, query string, args ...any) (value T, err error) {
	var encoded []byte
	err = db.QueryRow(ctx, query, append([]any{unprepared}, args...)...).Scan(&encoded)
	if err == nil && encoded != nil {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}
