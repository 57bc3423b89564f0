package store

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Economize keeps the pool at three connections, or pool_min_conns, unless it is saturated.
// Call it before the first statement.
func (db *DB) Economize() {
	config := db.pool.Config()
	db.budget = newBudget(int(max(restingConnections, config.MinConns)), int(config.MaxConns))
}

func (db *DB) withConn(ctx context.Context, do func(*pgxpool.Conn) error) error {
	if db.budget == nil {
		return db.pool.AcquireFunc(ctx, do)
	}
	for {
		turn, err := db.budget.take(ctx)
		if err != nil {
			return err
		}
		conn, err := db.pool.Acquire(ctx)
		if err == nil {
			defer db.release(ctx, conn, turn)
			return do(conn)
		}
		wait := isFull(err) && db.budget.refused(db.openConnections())
		db.budget.giveBack(turn)
		if !wait {
			return err
		}
	}
}

func (db *DB) release(ctx context.Context, conn *pgxpool.Conn, turn *turn) {
	if db.openConnections() > db.budget.allowed() {
		_ = conn.Hijack().Close(ctx)
	}
	conn.Release()
	db.budget.giveBack(turn)
}

func (db *DB) openConnections() int {
	stat := db.pool.Stat()
	return int(stat.TotalConns() - stat.ConstructingConns())
}

// isFull reports a server or a pooler that allows no more connections.
func isFull(err error) bool {
	return StateOf(err) == tooManyConnections || Classify(err).Detail == poolerIsFull
}
