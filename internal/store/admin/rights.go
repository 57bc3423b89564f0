package admin

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/store/own"
)

// ForQueue returns the DB through which a command reads the queue's table. See [store.DB.ForTable].
func ForQueue(ctx context.Context, db *store.DB, queue string) (*store.DB, error) {
	table, workerRole := own.Census.Table, ""
	err := db.Batch(ctx, store.TxSettings{RefusePolicies: true}, func(b *pgx.Batch) {
		b.Queue(`SELECT worker_role, mapping FROM canaryq.mappings WHERE queue = $1`, queue).Query(func(rows pgx.Rows) error {
			var m mapping.Mapping
			_, err := pgx.ForEachRow(rows, []any{&workerRole, &m}, func() error {
				table = m.Table
				return nil
			})
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return db.ForTable(ctx, table, workerRole)
}
