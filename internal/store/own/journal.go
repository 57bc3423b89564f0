package own

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

func (t *Table) SaveCheckpoint(ctx context.Context, job store.Claimed, checkpoint json.RawMessage) (bool, error) {
	args := store.LeaseArgs(t.queue, []store.Lease{job.Lease()})
	args["checkpoint"] = string(checkpoint)
	saved, err := store.Collect(ctx, t.db, store.TxSettings{},
		`UPDATE canaryq.jobs SET checkpoint = @checkpoint::jsonb FROM `+store.Joinable(Relation.String(), store.LeasesSQL)+` WHERE `+heldSQL+` RETURNING true`, args, pgx.RowTo[bool])
	return len(saved) > 0, err
}

func (t *Table) SaveProgress(ctx context.Context, leases []store.Lease, reports []json.RawMessage) error {
	return store.WriteProgress(ctx, t.db, t.queue, "canaryq.jobs", heldSQL, leases, reports)
}

func (*Table) LetsHandlersFinish() bool { return true }
