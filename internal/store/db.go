// Package store holds canaryq's SQL.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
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
type DB struct{ pool *pgxpool.Pool }

// Open prepares a pool. It connects on first use.
func Open(ctx context.Context, url string) (*DB, error) {
	if url == "" {
		return nil, errors.New("CANARYQ_DATABASE_URL is not set: set it to postgres://USER:PASSWORD@HOST:5432/DATABASE")
	}
	config, err := pgxpool.ParseConfig(url)
	// The parser's error quotes the URL. An unescaped password ends up in the host or database.
	if err != nil || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return nil, errors.New("CANARYQ_DATABASE_URL is malformed or names a file that is missing: " +
			"write postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters in the password percent-encoded")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	conn := config.ConnConfig
	// Nothing is prepared: a transaction pooler loses prepared statements, and on
	// PostgreSQL 15 a cached plan outlives a change to BYPASSRLS.
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec
	// A pooler may hand us a listening connection, whose notifications pgx would hoard.
	conn.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "canaryq"
	}
	config.PingTimeout = time.Second
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("check CANARYQ_DATABASE_URL: %w", err)
	}
	return &DB{pool: pool}, nil
}

// Close waits for running statements and closes the connections.
func (db *DB) Close() { db.pool.Close() }

// Login is the role that the pool connects as.
func (db *DB) Login() string { return db.pool.Config().ConnConfig.User }

// Ping says in one line why the database cannot be used, if it cannot.
func (db *DB) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	if err := db.pool.Ping(ctx); err != nil {
		conn := db.pool.Config().ConnConfig
		return fmt.Errorf("cannot connect to PostgreSQL at %s:%d (%s): start it or correct CANARYQ_DATABASE_URL",
			conn.Host, conn.Port, Classify(err).Detail)
	}
	return nil
}

// Query runs a statement on any connection.
func (db *DB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return db.pool.Query(ctx, sql, args...)
}

// Tx runs do in a transaction.
func (db *DB) Tx(ctx context.Context, do func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, db.pool, do)
}

// ReadOnly runs do in a transaction that cannot write.
func (db *DB) ReadOnly(ctx context.Context, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{AccessMode: pgx.ReadOnly}, do)
}

// ConnConfig returns the settings of one connection.
func (db *DB) ConnConfig() *pgx.ConnConfig { return db.pool.Config().ConnConfig }
