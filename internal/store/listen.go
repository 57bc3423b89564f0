package store

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// listenAgain bounds how long a connection can be dead unnoticed.
	listenAgain = 10 * time.Second
	// So often a pooler is asked whether it still shares its connections.
	probeAgain = 5 * time.Minute
)

// Listen calls arrived with the queue of each enqueue, until ctx ends. It only
// saves latency: polls find whatever it misses, so it reconnects without a word.
func (db *DB) Listen(ctx context.Context, arrived func(queue string)) {
	config := db.pool.Config().ConnConfig
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { arrived(n.Payload) }
	for ctx.Err() == nil {
		rest := time.Second
		if pooled := listenOnce(ctx, config); pooled {
			rest = probeAgain
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
	}
}

func listenOnce(ctx context.Context, config *pgx.ConnConfig) (pooled bool) {
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return false
	}
	defer conn.Close(ctx)
	// A transaction pooler would pass the LISTEN on to its other clients, and deliver nothing.
	if pooled, err = isShared(ctx, conn, config); pooled {
		return true
	}
	if err != nil {
		return false
	}
	for err == nil || pgconn.Timeout(err) && ctx.Err() == nil && !conn.IsClosed() {
		round, cancel := context.WithTimeout(ctx, listenAgain)
		_, err = conn.Exec(round, "LISTEN canaryq").ReadAll()
		for err == nil {
			err = conn.WaitForNotification(round)
		}
		cancel()
	}
	return false
}

// isShared reports whether conn's backend changes, or serves another client too.
func isShared(ctx context.Context, conn *pgconn.PgConn, config *pgx.ConnConfig) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	first, err := backendOf(ctx, conn)
	if err != nil || first == strconv.FormatUint(uint64(conn.PID()), 10) { // A pooler makes up the id that it greets with.
		return false, err
	}
	other, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return false, err
	}
	defer other.Close(ctx)
	// The turns are uneven, so that a pool which rotates cannot keep the two apart.
	backends := map[*pgconn.PgConn]string{conn: first}
	for _, client := range []*pgconn.PgConn{conn, other, conn, other, other, conn} {
		backend, err := backendOf(ctx, client)
		if err != nil {
			return false, err
		}
		last := cmp.Or(backends[client], backend)
		if backends[client] = backend; backend != last || backends[conn] == backends[other] {
			return true, nil
		}
	}
	return false, nil
}

func backendOf(ctx context.Context, conn *pgconn.PgConn) (string, error) {
	result := conn.ExecParams(ctx, "SELECT pg_backend_pid()", nil, nil, nil, nil).Read()
	if result.Err != nil {
		return "", result.Err
	}
	return string(result.Rows[0][0]), nil
}
