package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// ownHeldSQL matches a job to its lease. The coalesce keeps the planner on the
// primary key: it always takes the index of running jobs for empty.
const ownHeldSQL = `id = cq_id::bigint AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false)`

func (t *ownTable) Finish(ctx context.Context, outcomes []Outcome) []Receipt {
	return finish(ctx, t, outcomes)
}

func (t *ownTable) write(ctx context.Context, outcomes []Outcome, skipLocked bool) ([]int, error) {
	const again = `state = CASE WHEN cq_delay > 0 THEN 'scheduled' ELSE 'ready' END, run_at = ` + retryAtSQL
	failed := `, errors = ` + addErrorSQL("errors", "attempts")
	set, took := "", "state <> 'running'"
	switch outcomes[0].Ending {
	case Done:
		set, took = `state = 'done', finished_at = now()`, "state NOT IN ('running', 'ready')"
	case Dead:
		set, took = `state = 'dead', finished_at = now()`+failed, "state NOT IN ('running', 'ready')"
	case Retry:
		set = again + failed
	case Released:
		set = again + `, attempts = attempts - 1`
	}
	args := outcomeArgs(t.queue, outcomes)
	update := func(where string) ([]int, error) {
		written, err := collect(ctx, t.db, pins{}, `WITH written AS (
				UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, `+set+` FROM `+outcomesSQL+` WHERE `+ownHeldSQL+` AND `+where+`
				RETURNING CASE WHEN `+took+` THEN cq_position ELSE canaryq.write_was_undone() END AS cq_took)
			SELECT array_agg(cq_took) FROM written`, args, pgx.RowTo[[]int])
		return slices.Concat(written...), err
	}
	if skipLocked {
		return update(`id = ANY (ARRAY(SELECT id FROM canaryq.jobs WHERE id = ANY (@ids::text[]::bigint[]) FOR NO KEY UPDATE SKIP LOCKED))`)
	}
	// Unless a renewal has moved them, rows are where their claims left them, and need no index.
	written, err := update(`ctid = nullif(cq_row, '')::tid`)
	if err != nil || len(written) == len(outcomes) {
		return written, err
	}
	moved, err := update("true")
	return append(written, moved...), err
}

func (t *ownTable) Renew(ctx context.Context, leases []Lease, length time.Duration) ([]Hold, error) {
	return readHolds(ctx, t.Eyes(), leases, length, `
		UPDATE canaryq.jobs SET lease_until = now() + @length::interval WHERE ctid = ANY (ARRAY(
			SELECT held.ctid FROM `+leasesSQL+`, LATERAL (
				SELECT ctid FROM canaryq.jobs WHERE `+ownHeldSQL+` AND lease_until < now() + @length::interval * 2 / 3
				FOR NO KEY UPDATE SKIP LOCKED) held))`, ownHoldsSQL)
}

func (t *ownTable) fates(ctx context.Context, leases []Lease) ([]Hold, error) {
	return readHolds(ctx, t.Eyes(), leases, 0, "", ownHoldsSQL)
}

var ownHoldsSQL = holdSQL(`CASE WHEN id IS NULL THEN NULL WHEN `+ownHeldSQL+` THEN @held::integer
	WHEN state = 'cancelled' THEN @cancelled::integer ELSE @lost::integer END`, "lease_until") +
	` FROM ` + leasesSQL + ` LEFT JOIN canaryq.jobs ON id = cq_id::bigint`

// forget has nothing to do, as the lease is part of the row.
func (*ownTable) forget(context.Context, []Lease) error { return nil }
