package queues

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// ChangeTroubles deletes and writes a queue's troubles. [Read] reads them.
func ChangeTroubles(ctx context.Context, db *store.DB, name string, changes health.TroubleChanges) error {
	replaced, err := json.Marshal(slices.Concat(changes.Delete, changes.Write))
	if err != nil {
		return err
	}
	written, err := json.Marshal(changes.Write)
	if err != nil {
		return err
	}
	return db.Batch(ctx, store.TxSettings{}, func(b *pgx.Batch) {
		b.Queue(`DELETE FROM canaryq.troubles WHERE queue = $1
			AND (cause, worker) IN (SELECT cause, worker FROM jsonb_populate_recordset(NULL::canaryq.troubles, $2::text::jsonb))`,
			name, string(replaced))
		b.Queue(`INSERT INTO canaryq.troubles
			SELECT $1, cause, worker, since, seen_at, expires, alarming, by_work, subjects, kinds, retried_by, unproved_ns
			FROM jsonb_populate_recordset(NULL::canaryq.troubles, nullif($2::text, 'null')::jsonb) ON CONFLICT DO NOTHING`,
			name, string(written))
	})
}
