package own

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/turns"
	"github.com/canaryq/canaryq/jobs"
)

// Finished jobs leave dead entries at the front of the index until a vacuum.
// A claim skips them by going on from the last one, but only for this long, so
// that a job put in front without a NOTIFY waits no longer.
const cursorLife = 250 * time.Millisecond

// A position is a place in the order of claims.
type position struct {
	priority, runAt, id string
}

func (t *Table) Claim(ctx context.Context, request store.ClaimRequest) ([]store.Claimed, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !request.Continues || time.Now().After(t.cursorEnds) {
		t.cursor, t.cursorEnds = nil, time.Now().Add(cursorLife)
	}
	fromFront := t.cursor == nil
	claimed, err := t.rota.Claim(ctx, forTurns, request, t.claim)
	if err != nil || fromFront || len(claimed) == request.Limit {
		return claimed, err
	}
	// The caller takes a short batch for an empty queue, so search again from the
	// front. An error here comes back in the next claim.
	request.Limit -= len(claimed)
	more, _ := t.rota.Claim(ctx, forTurns, request, t.claim)
	return append(claimed, more...), nil
}

func (t *Table) claim(ctx context.Context, request store.ClaimRequest, step *turns.Step) ([]store.Claimed, error) {
	token, life := store.NewToken(), store.NewLife()
	args := store.Args{
		"queue": t.queue, "limit": request.Limit, "token": token, "length": request.Lease, "life": life,
		"kinds": request.Kinds.Kinds, "only": request.Kinds.Only, "inline": request.Inline,
	}
	from := "true"
	if t.cursor != nil {
		from = "priority = @priority::integer AND (run_at, id) > (@run_at::timestamptz, @id::bigint)"
		args["priority"], args["run_at"], args["id"] = t.cursor.priority, t.cursor.runAt, t.cursor.id
	}
	t.cursor = nil

	claimed := make([]store.Claimed, 0, min(request.Limit, t.lastClaimed))
	var picked []string
	err := t.db.Batch(ctx, store.TxSettings{KeepPlans: true}, step.Around(subqueues{}, func(b *pgx.Batch) {
		b.Queue(claimSQL(request, from, step.InTurn), args).Query(func(rows pgx.Rows) error {
			c := store.Claimed{Job: jobs.Job{Queue: t.queue}, Token: token}
			var summary []string
			var undone pgtype.Bool
			var olderLife pgtype.Int8
			var maxAttempts, revivals zeronull.Int8
			newLife := store.LifeName(life)
			_, err := pgx.ForEachRow(rows, []any{
				&c.Job.ID, &c.Row, &c.Job.Kind, (*[]byte)(&c.Job.Payload), &c.Job.Attempt, &maxAttempts, &revivals,
				&olderLife, &c.Setbacks, (*zeronull.Int8)(&c.Timeout), (*zeronull.Text)(&c.TraceParent), (*zeronull.Text)(&c.Job.Group), &undone, &summary,
			}, func() error {
				if summary != nil {
					t.cursor, picked = &position{priority: summary[0], runAt: summary[1], id: c.Job.ID}, strings.Fields(summary[2])
				}
				c.Job.MaxAttempts, c.Job.Revivals = int(maxAttempts), int(revivals)
				if c.Job.Life = newLife; olderLife.Valid {
					c.Job.Life = store.LifeName(olderLife.Int64)
				}
				c.First = !olderLife.Valid && revivals == 0
				request.CheckInline(&c)
				if !undone.Valid { // A trigger can undo a claim and leave the row count right.
					claimed = append(claimed, c)
				}
				return nil
			})
			return err
		})
	}))
	if t.lastClaimed = len(claimed); err != nil || len(claimed) < request.Limit {
		t.cursor = nil
	}
	if err != nil {
		return nil, err
	}
	sortAs(picked, claimed)
	return claimed, nil
}

// claimSQL leases the rows that a turn has chosen, or else the next ones from a position.
// Those come back in the order of the heap, since a join that kept theirs would cost a tenth
// more. So the last in line carries a summary: its position, and the ids in their order.
func claimSQL(request store.ClaimRequest, from string, inTurn bool) string {
	// FOR UPDATE would skip the rows that an insert with a foreign key holds.
	with := `WITH picked AS MATERIALIZED (
		SELECT ctid, id FROM canaryq.jobs
		WHERE queue = @queue AND ` + rules(request.Kinds).ClaimableSQL() + ` AND ` + from + ` AND ` + turns.PlainSQL + `
		ORDER BY priority DESC, run_at, id LIMIT @limit FOR NO KEY UPDATE SKIP LOCKED)`
	rows := `WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked))`
	summary := `CASE WHEN id = (SELECT (array_agg(id))[count(*)] FROM picked)
		THEN ARRAY[priority::text, run_at::text, array_to_string(ARRAY(SELECT id FROM picked), ' ')] END`
	if inTurn {
		with, rows, summary = "", `FROM unnest(`+turns.ChosenSQL+`::tid[]) cq_row WHERE ctid = cq_row`, "NULL::text[]"
	}
	// A column costs almost nothing to send while it is NULL, so that stands for each usual value.
	return with + ` UPDATE canaryq.jobs SET ` + leaseSQL + ` ` + rows + `
		RETURNING id, ctid, kind, ` + inlineSQL(request) + `,
			attempts, max_attempts, nullif(revivals, 0), nullif(life, @life), setbacks,
			(date_part('epoch', timeout) * 1e9)::bigint, trace_parent, group_key,
			nullif(state = 'running' AND lease_token IS NOT DISTINCT FROM @token, true), ` + summary
}

// sortAs puts jobs in the order of ids, if there are any.
func sortAs(ids []string, claimed []store.Claimed) {
	if len(ids) == 0 || slices.EqualFunc(ids, claimed, func(id string, c store.Claimed) bool { return id == c.Job.ID }) {
		return
	}
	places := make(map[string]int, len(ids))
	for place, id := range ids {
		places[id] = place
	}
	slices.SortFunc(claimed, func(a, b store.Claimed) int { return places[a.Job.ID] - places[b.Job.ID] })
}
