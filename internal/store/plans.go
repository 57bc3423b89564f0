package store

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store/pooler"
)

// Planning a claim takes longer than running it for a few jobs, so the statements that
// jobs wait for are prepared. Checks never are: on PostgreSQL 15 a plan outlives a
// change to a role's rights, and a check must see that change. canaryq.check_plans
// notices a change to BYPASSRLS at once, and the checks notice one to a role's memberships.
const (
	// planLife bounds how long a plan can outlive a change of rights that no check has noticed.
	planLife = time.Minute
	// mostPrepared bounds the statements that one connection keeps.
	mostPrepared = 64
	// opening is the number of statements that begin a batch and make its settings.
	opening = 2
)

// plans is what the connections of a pool share.
type plans struct {
	forgottenAt atomic.Int64 // Unix nanoseconds. Older plans are discarded.
	lost        atomic.Bool  // Something between here and the server loses prepared statements.
}

// keptPlans is what one connection has prepared, which pgx knows but does not tell.
type keptPlans struct {
	prepared map[string]bool
	since    time.Time
}

const keptPlansKey = "canaryq.plans"

// ForgetPlans has every statement planned afresh. Call it when the worker's rights may have changed.
func (db *DB) ForgetPlans() { db.plans.forgottenAt.Store(time.Now().UnixNano()) }

// prepare readies a batch. pgx then sends what is prepared by its name.
func (db *DB) prepare(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) error {
	direct, err := pooler.IsDirect(ctx, conn, conn)
	if !direct || db.plans.lost.Load() {
		return err
	}
	kept, found := conn.PgConn().CustomData()[keptPlansKey].(*keptPlans)
	if !found {
		kept = &keptPlans{prepared: map[string]bool{}, since: time.Now()}
		conn.PgConn().CustomData()[keptPlansKey] = kept
	}
	batch.QueuedQueries = slices.Insert(batch.QueuedQueries, opening, &pgx.QueuedQuery{SQL: "SELECT canaryq.check_plans()"})
	var missing []string
	for _, query := range batch.QueuedQueries {
		if err := numberArguments(ctx, conn, query); err != nil {
			return err
		}
		if !kept.prepared[query.SQL] && len(kept.prepared) < mostPrepared {
			missing = append(missing, query.SQL)
		}
	}
	if len(missing) > 0 {
		// Parsing takes locks and heeds settings, so it too runs under the batch's.
		var first pgx.Batch
		for _, query := range batch.QueuedQueries[:opening] {
			first.Queue(query.SQL, query.Arguments...)
		}
		if err := conn.SendBatch(ctx, &first).Close(); err != nil {
			return err
		}
		for _, sql := range missing {
			if _, err := conn.Prepare(ctx, sql, sql); err != nil {
				return err
			}
			kept.prepared[sql] = true
		}
		batch.QueuedQueries = batch.QueuedQueries[opening:]
	}
	if time.Since(kept.since) > planLife || kept.since.UnixNano() < db.plans.forgottenAt.Load() {
		kept.since = time.Now()
		batch.QueuedQueries = slices.Insert(batch.QueuedQueries, 0, &pgx.QueuedQuery{SQL: "DISCARD PLANS"})
	}
	return nil
}

// lostPlan reports a prepared statement that is gone, or whose columns a migration has retyped.
func lostPlan(err error, settings TxSettings) bool {
	const unknownStatement, planChangedType = "26000", "0A000"
	// Any batch shares its opening with the prepared ones.
	return err != nil && (StateOf(err) == unknownStatement || settings.KeepPlans && StateOf(err) == planChangedType)
}
