package own

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

func (t *Table) SaveCheckpoint(ctx context.Context, lease store.Lease, checkpoint json.RawMessage) (bool, error) {
	args := store.LeaseArgs(t.queue, []store.Lease{lease})
	args["checkpoint"] = string(checkpoint)
	saved, err := store.Collect(ctx, t.db, store.TxSettings{},
		`UPDATE canaryq.jobs SET checkpoint = @checkpoint::jsonb FROM `+store.LeasesSQL+` WHERE `+heldSQL+` RETURNING true`, args, pgx.RowTo[bool])
	return len(saved) > 0, err
}

func (t *Table) SaveProgress(ctx context.Context, leases []store.Lease, reports []json.RawMessage) error {
	args := store.LeaseArgs(t.queue, leases)
	texts := make([]string, len(reports))
	for i, report := range reports {
		texts[i] = string(report)
	}
	args["reports"] = texts
	err := t.db.Exec(ctx, store.TxSettings{}, `UPDATE canaryq.jobs SET progress = cq_report::jsonb FROM (
			SELECT cq_job, (@reports::text[])[cq_position] AS cq_report FROM `+store.LeasesSQL+`,
				LATERAL (SELECT id AS cq_job FROM canaryq.jobs WHERE `+heldSQL+` FOR NO KEY UPDATE SKIP LOCKED) held) reported
		WHERE id = cq_job`, args)
	if store.AboutOneRow(err) && len(leases) > 1 { // One report that jsonb refuses must not cost the others.
		half := len(leases) / 2
		return errors.Join(t.SaveProgress(ctx, leases[:half], reports[:half]), t.SaveProgress(ctx, leases[half:], reports[half:]))
	}
	return err
}
