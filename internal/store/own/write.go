package own

import (
	"context"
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

// inPlaceFrom is the batch for which a statement of its own pays.
const inPlaceFrom = 32

func (t *Table) Finish(ctx context.Context, outcomes []store.Outcome) []store.WriteResult {
	results := make([]store.WriteResult, len(outcomes))
	plain := make([]int, 0, len(outcomes))
	for i := range outcomes {
		if o := &outcomes[i]; o.Ending == store.Done && o.Row != "" && o.Result.JSON == nil && o.Result.Note == "" {
			plain = append(plain, i)
		}
	}
	if len(plain) >= inPlaceFrom {
		t.finishInPlace(ctx, outcomes, plain, results)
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

// finishInPlace records successes without searching an index, as their rows are
// where their claims left them. Those that a renewal has moved, those of a
// graph, and any trouble are left for the checked write that follows.
func (t *Table) finishInPlace(ctx context.Context, outcomes []store.Outcome, positions []int, results []store.WriteResult) {
	rows := arrayOf(positions, func(text []byte, i int) []byte { return append(append(append(text, '"'), outcomes[i].Row...), '"') })
	ids := arrayOf(positions, func(text []byte, i int) []byte { return append(text, outcomes[i].ID...) })
	tokens := arrayOf(positions, func(text []byte, i int) []byte { return strconv.AppendInt(text, outcomes[i].Token, 10) })
	var all bool
	var some []int
	err := t.db.ScanRow(ctx, store.TxSettings{KeepPlans: true}, `WITH written AS (
			UPDATE canaryq.jobs SET lease_token = NULL, lease_until = NULL, result = NULL, note = NULL, `+doneSQL+`
			FROM unnest(@rows::tid[], @ids::bigint[], @tokens::bigint[]) WITH ORDINALITY outcome (cq_row, cq_id, cq_token, cq_position)
			WHERE ctid = cq_row AND coalesce(id = cq_id AND lease_token = cq_token AND state = 'running' AND told IS NULL, false)
			RETURNING CASE WHEN state = 'done' THEN cq_position ELSE canaryq.write_was_undone() END AS position)
		SELECT count(*) = @count, CASE WHEN count(*) < @count THEN array_agg(position) END FROM written`,
		pgx.NamedArgs{"rows": rows, "ids": ids, "tokens": tokens, "count": len(positions)}, &all, &some)
	if err != nil {
		return
	}
	for _, position := range some {
		results[positions[position-1]].Status = store.Recorded
	}
	if all {
		for _, i := range positions {
			results[i].Status = store.Recorded
		}
	}
}

// arrayOf writes an array whose elements need no escaping, which pgx takes long to find out.
func arrayOf(positions []int, appendElement func(text []byte, i int) []byte) string {
	text := append(make([]byte, 0, 16*len(positions)), '{')
	for _, i := range positions {
		text = append(appendElement(text, i), ',')
	}
	return string(text[:len(text)-1]) + "}"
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
	where := heldSQL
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
