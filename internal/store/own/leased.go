package own

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// leaseSQL is what a claim assigns. A job begins a new life unless its last start
// came after its last end, even if it was put back by hand.
const leaseSQL = `state = 'running', attempts = attempts + 1, started_at = statement_timestamp(), lease_token = @token, lease_until = now() + @length::interval,
	life = CASE WHEN life IS NULL OR started_at IS NULL OR finished_at >= started_at THEN @life ELSE life END`

func (t *Table) MarkAlone(ctx context.Context, lease store.Lease) (bool, error) {
	marked, err := store.Collect(ctx, t.db, store.TxSettings{}, `UPDATE canaryq.jobs SET `+store.MarkAloneSQL+`
		WHERE id = @id::text::bigint AND lease_token = @token::bigint AND `+store.MayClaimSQL+` RETURNING true`,
		store.Args{"queue": t.queue, "id": lease.ID, "token": lease.Token}, pgx.RowTo[bool])
	return len(marked) > 0, err
}
