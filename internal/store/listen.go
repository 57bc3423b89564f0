package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// listenAgain bounds how long a connection can be dead unnoticed.
const listenAgain = 10 * time.Second

// Listen calls arrived with the queue of each enqueue, until ctx ends. It only
// saves latency: polls find whatever it misses, so it reconnects without a word.
func (db *DB) Listen(ctx context.Context, arrived func(queue string)) {
	config := db.pool.Config().ConnConfig
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { arrived(n.Payload) }
	for ctx.Err() == nil {
		listenOnce(ctx, config)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

func listenOnce(ctx context.Context, config *pgx.ConnConfig) {
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	for err == nil || pgconn.Timeout(err) && ctx.Err() == nil && !conn.IsClosed() {
		round, cancel := context.WithTimeout(ctx, listenAgain)
		_, err = conn.Exec(round, "LISTEN canaryq").ReadAll()
		for err == nil {
			err = conn.WaitForNotification(round)
		}
		cancel()
	}
}
