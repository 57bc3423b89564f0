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

// inPlaceFrom is the batch for which a statement of its own pays.
const inPlaceFrom = 32

func (t *ownTable) Finish(ctx context.Context, outcomes []Outcome) []Receipt {
	receipts := make([]Receipt, len(outcomes))
	claims := map[int64][]int{}
	for i, outcome := range outcomes {
		if outcome.Ending == Done && outcome.Row != "" {
			claims[outcome.Token] = append(claims[outcome.Token], i)
		}
	}
	for _, positions := range claims {
		if len(positions) >= inPlaceFrom {
			t.finishInPlace(ctx, outcomes, positions, receipts)
		}
	}
	return finish(ctx, t, outcomes, receipts)
}

// finishInPlace records the successes of one claim without searching an index,
// as their rows are where it left them. Those that a renewal has moved, and any
// trouble, are left for the checked write that follows.
func (t *ownTable) finishInPlace(ctx context.Context, outcomes []Outcome, positions []int, receipts []Receipt) {
	ids, rows := []byte{'{'}, []byte{'{'}
	for _, i := range positions { // By hand, as these need no escaping and pgx takes long to find that out.
		ids = append(append(ids, outcomes[i].ID...), ',')
		rows = append(append(append(rows, '"'), outcomes[i].Row...), '"', ',')
	}
	ids[len(ids)-1], rows[len(rows)-1] = '}', '}'
	var all bool
	var some []string
	err := t.db.scanRow(ctx, pins{}, `WITH written AS (
			UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, state = 'done', finished_at = now()
			WHERE ctid = ANY (@rows::tid[]) AND coalesce(id = ANY (@ids::bigint[]) AND lease_token = @token AND state = 'running', false)
			RETURNING CASE WHEN state = 'done' THEN id ELSE canaryq.write_was_undone() END AS id)
		SELECT count(*) = @count, CASE WHEN count(*) < @count THEN array_agg(id)::text[] END FROM written`,
		pgx.NamedArgs{"ids": string(ids), "rows": string(rows), "token": outcomes[positions[0]].Token, "count": len(positions)}, &all, &some)
	slices.Sort(some)
	for _, i := range positions {
		if _, found := slices.BinarySearch(some, outcomes[i].ID); err == nil && (all || found) {
			receipts[i].Fate = Recorded
		}
	}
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
	where := ownHeldSQL
	if skipLocked {
		where += ` AND id = ANY (ARRAY(SELECT id FROM canaryq.jobs WHERE id = ANY (@ids::text[]::bigint[]) FOR NO KEY UPDATE SKIP LOCKED))`
	}
	return collect(ctx, t.db, pins{}, `
		UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, `+set+` FROM `+outcomesSQL+` WHERE `+where+`
		RETURNING CASE WHEN `+took+` THEN cq_position ELSE canaryq.write_was_undone() END`,
		outcomeArgs(t.queue, outcomes), pgx.RowTo[int])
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
