package admin

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

// While a lock is awaited, everyone else waits behind it. So each wait is short,
// and most are far shorter than deadlock_timeout: the migration gives way
// before PostgreSQL looks for a victim.
const (
	firstLockWait   = 200 * time.Millisecond
	longestLockWait = 1500 * time.Millisecond // Less than a worker's lock_timeout.
	otherLocksWait  = 200 * time.Millisecond
	lockPatience    = 2 * time.Minute
)

// lockTables takes every table of the schema before a migration changes any, so
// that it never waits for one while a worker waits for another that it holds.
func lockTables(ctx context.Context, tx pgx.Tx) error {
	// Producers read the mappings and then write the jobs.
	var tables []string
	err := tx.QueryRow(ctx, `SELECT ARRAY(SELECT oid::regclass::text FROM pg_class
		WHERE relnamespace = 'canaryq'::regnamespace AND relkind IN ('r', 'p') AND relname <> 'schema_version'
		ORDER BY relname = 'mappings' DESC, relname = 'jobs' DESC, relname)`).Scan(&tables)
	if err != nil || len(tables) == 0 {
		return err
	}
	deadline := time.Now().Add(lockPatience)
	for timeout := firstLockWait; ; timeout = min(timeout+timeout/4, longestLockWait) {
		busy, err := tryLocks(ctx, tx, tables, timeout)
		if store.StateOf(err) != store.LockNotAvailable {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("nothing was migrated, since %s stayed in use for %s: "+
				"end the long transaction or dump that holds it, and migrate again", tables[busy], lockPatience)
		}
		// Its holders may be waiting for a table that we took first, so next time it comes first.
		tables = slices.Concat(tables[busy:busy+1], tables[:busy], tables[busy+1:])
		if !wait.Sleep(ctx, timeout+rand.N(timeout)) { //nolint:gosec // Jitter needs no secrecy.
			return ctx.Err()
		}
	}
}

// tryLocks takes all of the locks or none, and then says which table was busy.
func tryLocks(ctx context.Context, tx pgx.Tx, tables []string, firstWait time.Duration) (busy int, err error) {
	lock := func(table, mode string, wait time.Duration) error {
		timeout := max(wait.Milliseconds(), 1)
		return store.ExecAll(ctx, tx, fmt.Sprintf(`SET LOCAL lock_timeout = %d; LOCK TABLE %s IN %s MODE`, timeout, table, mode))
	}
	err = pgx.BeginFunc(ctx, tx, func(pgx.Tx) error {
		// This holds up no worker or producer, and waits long enough for autovacuum to give way.
		for busy = range tables {
			if err := lock(tables[busy], "SHARE UPDATE EXCLUSIVE", 5*time.Second); err != nil {
				return err
			}
		}
		busy = 0
		if err := lock(tables[0], "ACCESS EXCLUSIVE", firstWait); err != nil {
			return err
		}
		deadline := time.Now().Add(otherLocksWait)
		for busy = range tables {
			if err := lock(tables[busy], "ACCESS EXCLUSIVE", time.Until(deadline)); err != nil {
				return err
			}
		}
		return store.ExecAll(ctx, tx, `SET LOCAL lock_timeout = '5s'`)
	})
	return busy, err
}
