package own

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// heldSQL matches a job to its lease. The coalesce keeps the planner on the
// primary key: it always takes the index of running jobs for empty.
const heldSQL = `id = cq_id::bigint AND coalesce(lease_token, 0) = cq_token AND coalesce(state = 'running', false)`

// endedSQL ends a job's life, so that it begins another however it is brought back.
const endedSQL = `finished_at = now(), life = NULL, setbacks = NULL`

// doneSQL keeps nothing of the way there. A dead job keeps its checkpoint, for a retry.
const doneSQL = `state = 'done', progress = NULL, checkpoint = NULL, ` + endedSQL

// inPlaceFrom is how many successes a claim needs for a statement of its own to pay.
const inPlaceFrom = 32

func (t *Table) Finish(ctx context.Context, outcomes []store.Outcome) []store.WriteResult {
	results := make([]store.WriteResult, len(outcomes))
	claims, plain := map[int64][]int{}, 0
	for i := range outcomes {
		if o := &outcomes[i]; o.IsPlainSuccess() && o.Row.Valid {
			claims[o.Token] = append(claims[o.Token], i)
			plain++
		}
	}
	if plain > 0 && plain >= inPlaceFrom*len(claims) {
		t.finishInPlace(ctx, outcomes, claims, results)
	}
	w := &writer{Table: t}
	store.CheckedWrite(ctx, w, outcomes, results)
	for i := range results {
		results[i].Awaited = w.awaited
	}
	return results
}

// A writer records one batch of outcomes, and notes whether any job of it was part of a graph.
type writer struct {
	*Table
	awaited bool
}

// inPlaceSQL yields whether every row took, and if not, the ids of those that did.
const inPlaceSQL = `WITH written AS (
		UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, result = NULL, note = NULL, ` + doneSQL + `
		WHERE ctid = ANY (@rows::tid[]) AND coalesce(id IN (SELECT unnest(@ids::bigint[])) AND lease_token = @token AND state = 'running' AND told IS NULL, false)
		RETURNING CASE WHEN state = 'done' THEN id ELSE canaryq.write_was_undone() END AS id)
	SELECT count(*) = @count, CASE WHEN count(*) < @count THEN array_agg(id)::text[] END FROM written`

// finishInPlace records the successes of each claim without searching an index,
// as their rows are where it left them. Those that a renewal has moved, those
// of a graph, and any trouble are left for the checked write that follows.
func (t *Table) finishInPlace(ctx context.Context, outcomes []store.Outcome, claims map[int64][]int, results []store.WriteResult) {
	written := make([]int, 0, len(outcomes))
	err := t.db.Batch(ctx, store.TxSettings{KeepPlans: true}, func(b *pgx.Batch) {
		for token, positions := range claims {
			ids, rows := []byte{'{'}, []byte{'{'}
			for _, i := range positions { // By hand, as these need no escaping and pgx takes long to find that out.
				ids = append(append(ids, outcomes[i].ID...), ',')
				rows = strconv.AppendUint(append(rows, `"(`...), uint64(outcomes[i].Row.BlockNumber), 10)
				rows = append(strconv.AppendUint(append(rows, ','), uint64(outcomes[i].Row.OffsetNumber), 10), `)",`...)
			}
			ids[len(ids)-1], rows[len(rows)-1] = '}', '}'
			args := store.Args{"ids": string(ids), "rows": string(rows), "token": token, "count": len(positions)}
			b.Queue(inPlaceSQL, args).QueryRow(func(row pgx.Row) error {
				var all bool
				var some []string
				err := row.Scan(&all, &some)
				slices.Sort(some)
				for _, i := range positions {
					if _, found := slices.BinarySearch(some, outcomes[i].ID); all || found {
						written = append(written, i)
					}
				}
				return err
			})
		}
	})
	if err != nil {
		return
	}
	for _, i := range written {
		results[i].Status = store.Recorded
	}
}

func (w *writer) Write(ctx context.Context, outcomes []store.Outcome, skipLocked bool) ([]int, error) {
	const again = `state = CASE WHEN cq_delay > 0 THEN 'scheduled' ELSE 'ready' END, setbacks = ` + store.SetbacksSQL + `,
		run_at = CASE WHEN cq_delay < 0 THEN run_at ELSE ` + store.RetryAtSQL + ` END`
	const charged = `attempts + ` + store.ChargeSQL
	failed := `, attempts = ` + charged + `, errors = ` + store.AddErrorSQL("errors", charged)
	set, took := "", "state <> 'running'"
	switch outcomes[0].Ending {
	case store.Done:
		set, took = doneSQL+`, result = `+store.ResultSQL+`::jsonb, note = `+store.NoteSQL, "state NOT IN ('running', 'ready')"
	case store.Dead:
		set, took = `state = 'dead', `+endedSQL+failed, "state NOT IN ('running', 'ready')"
	case store.Retry:
		set = again + failed
	case store.Released:
		set = again + `, attempts = attempts - 1, started_at = CASE WHEN NOT (@never_began::boolean[])[cq_position] THEN started_at END`
	}
	where := heldSQL + " AND " + store.MayEndSQL
	if skipLocked {
		where += ` AND id = ANY (ARRAY(SELECT id FROM canaryq.jobs WHERE id = ANY (@ids::text[]::bigint[]) FOR NO KEY UPDATE SKIP LOCKED))`
	}
	return store.Collect(ctx, w.db, store.TxSettings{KeepPlans: true}, `
		UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, `+set+` FROM `+store.Joinable(Relation.String(), store.OutcomesSQL)+` WHERE `+where+`
		RETURNING CASE WHEN `+took+` THEN cq_position ELSE canaryq.write_was_undone() END, told IS NOT NULL AND finished_at IS NOT NULL`,
		store.OutcomeArgs(w.queue, outcomes), func(row pgx.CollectableRow) (position int, err error) {
			var awaited bool
			err = row.Scan(&position, &awaited)
			w.awaited = w.awaited || awaited
			return position, err
		})
}

func (t *Table) Renew(ctx context.Context, leases []store.Lease, length time.Duration) ([]store.Renewal, error) {
	return store.ReadRenewals(ctx, t.db, store.TxSettings{}, t.Observer(), t.queue, leases, length, `
		UPDATE canaryq.jobs SET lease_until = now() + @length::interval WHERE ctid = ANY (ARRAY(
			SELECT held.ctid FROM `+store.LeasesSQL+`, LATERAL (
				SELECT ctid FROM canaryq.jobs WHERE `+heldSQL+` AND lease_until < now() + @length::interval * 2 / 3
				FOR NO KEY UPDATE SKIP LOCKED) held))`, renewalsSQL)
}

func (t *Table) Statuses(ctx context.Context, leases []store.Lease) ([]store.Renewal, error) {
	return store.ReadRenewals(ctx, t.db, store.TxSettings{}, t.Observer(), t.queue, leases, 0, "", renewalsSQL)
}

var renewalsSQL = store.RenewalSQL(`CASE WHEN id IS NULL THEN NULL WHEN `+heldSQL+` THEN @held::integer
	WHEN state = 'cancelled' THEN @cancelled::integer ELSE @lost::integer END`, "lease_until") +
	` FROM ` + store.Joinable(Relation.String(), store.LeasesSQL) + ` LEFT JOIN canaryq.jobs ON id = cq_id::bigint`

// Forget has nothing to do, as the lease is part of the row.
func (*Table) Forget(context.Context, []store.Lease) error { return nil }
