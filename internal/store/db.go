// Package store holds canaryq's SQL.
package store

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// Whatever the number of queues and jobs, since they are handled in batches.
	defaultConnections = 10
	connectTimeout     = 4 * time.Second
	// Longer than the server's own limit, so it only ends a wait for a dead peer.
	ReplyTimeout = 10 * time.Second
)

// DB is a pool of connections.
type DB struct {
	pool   *pgxpool.Pool
	login  *login
	budget *budget                 // See [DB.Economize].
	role   *atomic.Pointer[string] // Nil until the first connection.
	plans  *plans
	as     string // See [DB.ForTable].
}

// Open prepares a pool. It connects on first use.
func Open(ctx context.Context, url string) (*DB, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	db := &DB{login: loginOf(config.ConnConfig), role: new(atomic.Pointer[string]), plans: new(plans)}
	config.BeforeConnect = db.login.begin
	config.AfterConnect = db.afterConnect
	conn := config.ConnConfig
	// A transaction pooler loses prepared statements, so only [DB.prepare] makes any.
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec
	// A pooler may hand us a listening connection, whose notifications pgx would hoard.
	conn.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	setDefaults(conn)
	config.PingTimeout = time.Second
	db.pool, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("check CANARYQ_DATABASE_URL: %w", err)
	}
	return db, nil
}

// Connect is [Open] for a database that must answer now.
func Connect(ctx context.Context, url string) (*DB, error) {
	db, err := Open(ctx, url)
	if err != nil {
		return nil, err
	}
	if err := db.Ping(ctx); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func setDefaults(conn *pgx.ConnConfig) {
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "canaryq"
	}
	// A pooler keeps track of this one. Left out, it would be the database's encoding.
	conn.RuntimeParams["client_encoding"] = "UTF8"
}

// Close waits for running statements and closes the connections.
func (db *DB) Close() { db.pool.Close() }

// Role is the role whose rights statements have. A role setting or a pooler's
// user names can make that another than the one that logs in.
func (db *DB) Role() string {
	role := db.role.Load()
	if role != nil {
		return cmp.Or(db.as, *role)
	}
	return db.pool.Config().ConnConfig.User
}

// Ping says in one line why the database cannot be used, if it cannot.
func (db *DB) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	if err := db.withConn(ctx, func(conn *pgxpool.Conn) error { return conn.Ping(ctx) }); err != nil {
		conn := db.pool.Config().ConnConfig
		return fmt.Errorf("cannot connect to PostgreSQL at %s:%d (%s): start it or correct CANARYQ_DATABASE_URL",
			conn.Host, conn.Port, Classify(err).Detail)
	}
	return nil
}

// Tx runs do in a transaction. It has no time limit.
func (db *DB) Tx(ctx context.Context, do func(pgx.Tx) error) error { return db.inTx(ctx, beginSQL, do) }

// ReadOnly runs do in a transaction that cannot write.
func (db *DB) ReadOnly(ctx context.Context, do func(pgx.Tx) error) error {
	return db.inTx(ctx, beginSQL+" READ ONLY", do)
}

func (db *DB) inTx(ctx context.Context, begin string, do func(pgx.Tx) error) error {
	options := pgx.TxOptions{BeginQuery: begin + "; " + untimedSQL}
	return db.withConn(ctx, func(conn *pgxpool.Conn) error { return pgx.BeginTxFunc(ctx, conn, options, do) })
}

// QueryRow runs a statement that only reads. With it, package jobs can get and wait for jobs.
func (db *DB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return RowFunc(func(into ...any) error {
		return db.ReadOnly(ctx, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql, args...).Scan(into...) })
	})
}

// A RowFunc is a [pgx.Row] whose query runs as it is scanned.
type RowFunc func(into ...any) error

func (f RowFunc) Scan(into ...any) error { return f(into...) }
